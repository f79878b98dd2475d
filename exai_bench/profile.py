"""How much work a run does."""

import tomllib
from dataclasses import dataclass
from typing import Literal

from exai_bench.errors import unknown
from exai_bench.paths import FIXTURES


@dataclass(frozen=True)
class Profile:
    name: str
    train_rows: int  # at most
    test_rows: int  # at most
    explained_rows: int  # per run
    local_rows: int  # of the first run's rows, those that every run explains
    runs: int
    background_rows: int
    coalitions: int | Literal["auto"]  # Kernel SHAP's; "auto" is the library's default
    designs: int  # sets of coalitions that the rows of a run share
    lime_samples: int
    attacked_rows: int
    sweep_detectors: int
    timed_counts: list[int]
    timing_budget: float  # seconds per cell
    folds: int
    fold_rows: int

    @classmethod
    def named(cls, name: str) -> "Profile":
        profiles = tomllib.loads((FIXTURES / "profiles.toml").read_text(encoding="utf-8"))
        if name not in profiles:
            raise unknown("profile", name, profiles)
        return cls(name, **profiles[name])
