"""What a reader must know before trusting the figures."""

from collections.abc import Iterator
from statistics import median
from typing import Any

from exai_bench.metrics.ranking import top_count
from exai_bench.report.view import View, split, top_features
from exai_bench.report.wording import listed, member, proper


def warnings(view: View) -> list[str]:
    partial = ["This run is partial: it was interrupted or has not finished."] * (not view.results["complete"])
    return [*partial, *_identifiers(view), *_model_notes(view), *_fallbacks(view)]


def notes(view: View) -> list[str]:
    lines = [f"{name}: {note}" for name in view.datasets for note in view.results["datasets"][name]["notes"]]
    for dataset in view.datasets:
        cells = view.measured("descriptive_accuracy", dataset)
        if masked := dict.fromkeys(str(cell["model"]) for cell in cells if cell["detail"]["basis"] == "masked"):
            lines.append(f"{dataset}: descriptive accuracy is masked, not retrained, for {listed(list(masked))}.")
    return [*lines, *_fooled(view)]


def _fooled(view: View) -> list[str]:
    """The more robust explainer may still be fooled on nearly every row."""
    shares = {
        name: median(cell["detail"]["decoy_first_attacked"] for cell in own)
        for name, own in split(view.measured("robustness", *view.datasets), "explainer").items()
    }
    fooled = [f"{proper(name)} {share:.0%}" for name, share in shares.items() if share > 0.5]
    return [f"Under attack, the decoy ranks first in most rows (median over cells): {listed(fooled)}."] * bool(fooled)


def _identifiers(view: View) -> Iterator[str]:
    for dataset in view.datasets:
        features = view.features(dataset)
        tops = {
            member(each): [features[index] for index in top_features(each["importance"], top_count(len(features)))]
            for each in view.explanations(dataset)
            if each["explainer"] != "random"
        }
        for name in view.results["datasets"][dataset]["identifiers"]:
            if ranks := [f"{top.index(name) + 1} for {who}" for who, top in tops.items() if name in top]:
                yield (
                    f"{dataset}: the identifier {name} ranks {listed(ranks)}. "
                    "A model that relies on it may have learned the capture rather than the attack."
                )


def _model_notes(view: View) -> Iterator[str]:
    return (f"{each['dataset']} {each['model']}: {note}" for each in view.results["models"] for note in each["notes"])


def _fallbacks(view: View) -> Iterator[str]:
    affected: dict[str, dict[str, None]] = {}
    entries: list[Any] = [*view.results["explanations"], *view.cells]
    for entry in entries:
        if reason := entry["fallback"]:
            affected.setdefault(reason, {})[f"{entry['dataset']} {member(entry)}".strip()] = None
    return (f"Fell back to the library for {listed(list(names))}: {reason}" for reason, names in affected.items())
