"""The rows that Kernel SHAP asks about, described and not built."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from exai_bench.accelerated.lanes import inlined
from exai_bench.arrays import Bools, Floats, Ints


class Distinct(NamedTuple):
    """Coalitions that differ only where the row equals a background row make the same probe with it.

    Most coalitions are small or nearly whole, so a probe is a few swaps from one end: its background row, or the row.
    """

    starts: Ints  # per background row, its first probe; and one past the end
    coalitions: Ints  # per probe
    differs: Ints  # per background row, as bits: the features in which it differs from the row
    from_row: Bools  # per coalition, whether the row is the nearer end
    swapped: Ints  # per coalition, as bits: the features that come from the other end


@dataclass(frozen=True, eq=False)
class Probes:
    """Probe (b, c) has the row's values in the features of coalition c, and background row b's in the rest."""

    row: Floats
    background: Floats
    masks: Bools  # features × coalitions
    wanted: Bools  # background rows × coalitions; the answers to other probes are ignored

    @property
    def ends(self) -> Floats:
        return np.vstack([self.background, self.row])

    def without_decoy(self) -> "Probes":
        return replace(self, row=self.row[:-1], background=self.background[:, :-1], masks=self.masks[:-1])

    def column(self, feature: int) -> Floats:
        return np.where(self.masks[feature], self.row[feature], self.background[:, [feature]])

    def distinct(self) -> tuple[Distinct, Ints]:
        """The distinct wanted probes, and the place among them of each background row and coalition."""
        differs = self.row != self.background
        from_row = 2 * self.masks.sum(axis=0, dtype=np.int32) > differs.any(axis=0).sum()
        differing, members = _words(differs), _words(self.masks.T)
        starts, coalitions, places = _distinct(differing, members, self.wanted)
        return Distinct(starts, coalitions, differing, from_row, np.where(from_row[:, None], ~members, members)), places


@inlined
def list_swaps(probes: Distinct, b: int, probe: int, features: Ints) -> int:
    """Write the features in which a probe differs from its nearer end; gives their number."""
    count, coalition = 0, np.uint64(probes.coalitions[probe])
    for word in range(probes.swapped.shape[1]):
        bits = probes.swapped[coalition, word] & probes.differs[b, word]
        while bits:
            features[np.uint64(count)] = 64 * word + trailing_zeros(bits)
            bits &= bits - 1
            count += 1
    return count


@inlined
def repeats_swaps(probes: Distinct, b: int, probe: int) -> bool:
    """Whether a probe has the swaps of the one before, from the other end."""
    ours, last, unlike = probes.coalitions[probe], probes.coalitions[probe - 1], 0
    for word in range(probes.swapped.shape[1]):
        unlike |= (probes.swapped[ours, word] ^ probes.swapped[last, word]) & probes.differs[b, word]
    return (unlike == 0) & (probe > probes.starts[b])


def _words(flags: Bools) -> Ints:
    """Each row of flags, 64 to a number."""
    padded = np.zeros((len(flags), -(-flags.shape[1] // 64) * 64), bool)
    padded[:, : flags.shape[1]] = flags
    return np.packbits(padded, axis=1, bitorder="little").view("<i8")


@njit(cache=True)
def _distinct(differs: Ints, members: Ints, wanted: Bools) -> tuple[Ints, Ints, Ints]:
    """By a hash table that keeps each slot's last probe. A collision only lets a repeat through."""
    starts, coalitions = np.zeros(len(differs) + 1, np.int64), np.empty(wanted.size + 1, np.int64)
    places, table = np.zeros(wanted.shape, np.int64), np.zeros(2**12, np.int64)
    count = coalitions[0] = 0
    for b in range(len(differs)):
        for c in range(len(members)):
            if wanted[b, c]:
                mixed = 0
                for word in range(members.shape[1]):
                    mixed = (mixed ^ members[c, word] & differs[b, word]) * 0x2545F4914F6CDD1D
                slot = np.uint64(mixed) >> np.uint64(52)
                last, unlike = table[slot], 0
                for word in range(members.shape[1]):
                    unlike |= (members[c, word] ^ members[coalitions[last], word]) & differs[b, word]
                new = (unlike != 0) | (last < starts[b]) | (last == count)
                places[b, c] = table[slot] = count if new else last
                coalitions[count] = c
                count += new
        starts[b + 1] = count
    return starts, coalitions[:count], places
