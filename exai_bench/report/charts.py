"""The three kinds of panel that figures consist of: data and scales, and no drawing."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from exai_bench.report.palette import Style


@dataclass(frozen=True)
class Axis:
    """It runs from its first tick to its last."""

    label: str
    ticks: Sequence[float] = (0, 0.25, 0.5, 0.75, 1)
    log: bool = False

    @classmethod
    def from_zero(cls, label: str, values: Iterable[float]) -> "Axis":
        top = max(values, default=0) or 1
        unit = 10 ** math.floor(math.log10(top / 5))
        step = next(unit * factor for factor in (1, 2, 5, 10) if top / (unit * factor) <= 7)
        return cls(label, [step * index for index in range(math.ceil(top / step - 1e-9) + 1)])

    @classmethod
    def of_decades(cls, label: str, values: Iterable[float]) -> "Axis":
        powers = [math.log10(value) for value in values if value > 0] or [0]
        low = math.floor(min(powers))
        return cls(label, [10.0**power for power in range(low, max(math.ceil(max(powers)), low + 1) + 1)], log=True)

    @property
    def tick_labels(self) -> list[str]:
        return [f"{tick:g}" for tick in self.ticks]

    def place(self, value: float) -> float:
        """From 0 at the first tick to 1 at the last."""
        low, high = self.ticks[0], self.ticks[-1]
        if self.log:
            return math.log(max(value, low) / low) / math.log(high / low)
        return (value - low) / (high - low)


@dataclass(frozen=True)
class Series:
    style: Style
    x: Sequence[float]
    y: Sequence[float]
    line: bool = True
    markers: bool = True


@dataclass(frozen=True)
class Lines:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]

    @property
    def legend(self) -> list[Style]:
        return [each.style for each in self.series]


@dataclass(frozen=True)
class Bars:
    """Horizontal, on a scale of their own. One layer may be signed; several are stacked."""

    title: str
    unit: str
    labels: Sequence[str]
    layers: Sequence[tuple[Style, Sequence[float]]]

    @property
    def legend(self) -> list[Style]:
        return [style for style, _ in self.layers if self.stacked]

    @property
    def stacked(self) -> bool:
        return len(self.layers) > 1

    @property
    def axis(self) -> Axis:
        totals = [sum(parts) for parts in zip(*(values for _, values in self.layers), strict=True)]
        low, high = min([0, *totals]), max([0, *totals])
        return Axis(self.unit, (low, high if high > low else 1))


@dataclass(frozen=True)
class Heatmap:
    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: Sequence[Sequence[int]]
    top: int  # the value with the darkest shade

    @property
    def legend(self) -> list[Style]:
        return []


Panel = Lines | Bars | Heatmap


def legend(panels: Iterable[Panel]) -> list[Style]:
    return list({style.label: style for panel in panels for style in panel.legend}.values())
