"""The paper's own figures."""

import csv
from collections import Counter
from functools import cache

from exai_bench.metrics import METRICS
from exai_bench.metrics.wilcoxon import ALPHA
from exai_bench.paths import FIXTURES
from exai_bench.report.wording import proper

DATASETS = ("cicids-2017", "nsl-kdd", "simargl")
RIVALS = ("shap", "lime")


@cache
def figures(kind: str) -> dict[tuple[str, str, str], str]:
    """By data set, model and subject."""
    lines = (FIXTURES / "paper.csv").read_text(encoding="utf-8").splitlines()
    rows = csv.DictReader(line for line in lines if not line.startswith("#"))
    return {(row["dataset"], row["model"], row["subject"]): row["value"] for row in rows if row["figure"] == kind}


def areas(metric: str) -> dict[tuple[str, str], list[float]]:
    """SHAP's and LIME's, by data set and model."""
    found = figures(f"{metric}_auc")
    return {(dataset, model): [float(found[dataset, model, name]) for name in RIVALS] for dataset, model, _ in found}


def better_areas(metric: str) -> str:
    better, pairs = str(METRICS[metric].better), areas(metric).values()
    wins = sum(shap > lime if better == "higher" else shap < lime for shap, lime in pairs)
    return f"SHAP has the {better} area in {wins} of {len(pairs)} pairs."


def more_stable() -> str:
    counts = {scope: Counter(figures(f"stability_{scope}_winner").values()) for scope in ("global", "local")}
    return " ".join(
        f"More stable, {scope}: {', '.join(f'{proper(name)} {count[name]}' for name in (*RIVALS, 'tie'))}."
        for scope, count in counts.items()
    )


def differing_models() -> str:
    p = [float(value) for value in figures("wilcoxon_p").values()]
    return f"{sum(each < ALPHA for each in p)} of {len(p)} pairs have an uncorrected p below {ALPHA}."
