"""What is known about a published data set."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from exai_bench.data.names import plain


@dataclass(frozen=True)
class Download:
    name: str
    url: str
    sha256: str


@dataclass(frozen=True, eq=False)
class Layout:
    """Names and labels are matched by their letters and digits alone, in any case."""

    title: str
    label_columns: Sequence[str]  # the first that is present
    classes: dict[str, Sequence[str]]  # with their labels; a class's name is a label too
    features: Sequence[str]
    biased_rule: tuple[str, float]
    whole: str  # the size of the published set, in words
    sample_below: int  # rows
    how_to_get: str
    text: Sequence[str] = ()  # the features that are categories
    no_features: dict[str, str] = field(default_factory=dict)  # with the reason; identifiers need no entry
    header: Sequence[str] = ()  # for files without one; the last column is optional
    split: tuple[str, str] | None = None  # the official training and test files
    downloads: Sequence[Download] = ()

    def family(self, label: str) -> str | None:
        return self._families.get(plain(label))

    def label_column(self, columns: Sequence[str]) -> str | None:
        return next((name for label in self.label_columns for name in columns if plain(name) == plain(label)), None)

    def has(self, column: str) -> bool:
        return plain(column) in map(plain, self.features)

    def is_text(self, column: str) -> bool:
        return plain(column) in map(plain, self.text)

    def reason_against(self, column: str) -> str | None:
        return next((reason for name, reason in self.no_features.items() if plain(name) == plain(column)), None)

    def fits(self, columns: Sequence[str]) -> bool:
        """Whether these are the set's columns, or a cut of them."""
        own = sum(map(self.has, columns))
        return self.label_column(columns) is not None and own >= max(3, len(columns) / 2)

    @cached_property
    def _families(self) -> dict[str, str]:
        return {plain(label): name for name, labels in self.classes.items() for label in (name, *labels)}
