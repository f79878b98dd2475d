"""One line of the benchmark."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    work: str
    measured: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def met(self) -> bool:
        enough = self.at_least is None or self.measured >= self.at_least
        return enough and (self.at_most is None or self.measured <= self.at_most)

    def __str__(self) -> str:
        goals = [(sign, limit) for sign, limit in (("≥", self.at_least), ("≤", self.at_most)) if limit is not None]
        goal = " ".join(f"goal {sign} {limit:g}{self.unit}" for sign, limit in goals)
        verdict = goal and ("met" if self.met else "MISSED")
        return f"  {self.work:<66}{f'{self.measured:.3g}{self.unit}':>10}  {goal:<16}{verdict:<8}{self.note}".rstrip()
