"""The rows that Kernel SHAP asks about, described and not built."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numba import njit

from exai_bench.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Probes:
    """Probe (b, c) has the row's values in the features of coalition c, and background row b's in the rest."""

    row: Floats
    background: Floats
    masks: Bools  # features × coalitions
    wanted: Bools  # background rows × coalitions; the answers to other probes are ignored

    def without_decoy(self) -> "Probes":
        return replace(self, row=self.row[:-1], background=self.background[:, :-1], masks=self.masks[:-1])

    def column(self, feature: int) -> Floats:
        return np.where(self.masks[feature], self.row[feature], self.background[:, [feature]])

    @cached_property
    def distinct(self) -> tuple[Ints, Ints, Ints]:
        """The background row and coalition of each distinct wanted probe, and every probe's place among those.

        Coalitions that differ only where the row equals the background row make the same probe.
        """
        return _distinct(_words(self.row != self.background), _words(self.masks.T), self.wanted)


def _words(flags: Bools) -> Ints:
    """Each row of flags, 64 to a number."""
    padded = np.zeros((len(flags), -(-flags.shape[1] // 64) * 64), bool)
    padded[:, : flags.shape[1]] = flags
    return np.packbits(padded, axis=1).view(np.int64)


@njit(cache=True)
def _distinct(differs: Ints, members: Ints, wanted: Bools) -> tuple[Ints, Ints, Ints]:
    backgrounds, coalitions = np.empty(wanted.size, np.int64), np.empty(wanted.size, np.int64)
    places = np.zeros(wanted.shape, np.int64)
    size = 8
    while size < 4 * len(members):
        size *= 2
    table = np.zeros(size, np.int64)  # open addressing; holds places + 1, so that earlier rows' entries count as free
    count = 0
    for b in range(len(differs)):
        start = count
        for c in range(len(members)):
            if not wanted[b, c]:
                continue
            slot = 0
            for word in range(members.shape[1]):
                slot ^= members[c, word] & differs[b, word]
                slot = (slot ^ slot >> 32) * 0x2545F4914F6CDD1D
            slot >>= 40
            while True:
                slot = (slot + 1) & (size - 1)
                if table[slot] <= start:
                    backgrounds[count], coalitions[count] = b, c
                    table[slot] = count = count + 1
                    break
                other, unlike = coalitions[table[slot] - 1], 0
                for word in range(members.shape[1]):
                    unlike |= (members[c, word] ^ members[other, word]) & differs[b, word]
                if not unlike:
                    break
            places[b, c] = table[slot] - 1
    return backgrounds[:count], coalitions[:count], places
