"""What it takes to repeat the run."""

from collections.abc import Mapping
from typing import Any

from exai_bench.report.document import Block, Entry, Group, Notes, Table
from exai_bench.report.sections.common import names
from exai_bench.report.view import View


def section(view: View) -> Group:
    results = view.results
    run = {
        "command": results["command"],
        "started": results["created"],
        "profile": results["profile"],
        "seed": results["seed"],
        "libraries' own calls only": results["stock"],
        "machine": results["machine"],
        "packages": results["packages"],
        "settings": results["settings"],
    }
    thresholds = _facts("thresholds", "What is expected of every cell", view.thresholds)
    return Group(
        "Repeating it",
        [
            _facts("run", "The run", run),
            Group("Thresholds", [thresholds], folded=True),
            *(Group(name, _dataset(view, name), folded=place > 0) for place, name in enumerate(view.datasets)),
        ],
    )


def _dataset(view: View, name: str) -> list[Block]:
    data = view.results["datasets"][name]
    facts = {
        "fingerprint of the rows": data["fingerprint"],
        "fingerprint of the source": data["source"],
        "features": len(data["features"]),
        "training rows": data["train_rows"],
        "test rows": data["test_rows"],
        **data["counts"],
    }
    classes: list[list[Entry]] = [[label, *rows] for label, rows in data["class_rows"].items()]
    fields = ("algorithm", "units", "rows", "background_rows", "additivity_gap", "degenerate", "features_per_row")
    explanations: list[Any] = view.explanations(name)
    made = [
        [*names(view, each), *(each[field] for field in fields), _text(each["accelerated"])] for each in explanations
    ]
    columns = [field.replace("_", " ").capitalize() for field in ("model", "explainer", *fields, "accelerated")]
    return [
        Notes(data["notes"]),
        _facts(f"{name}-data", f"The data of {name}", facts),
        Table(f"{name}-classes", f"Rows per class in {name}", ["Class", "Training", "Test"], classes),
        Table(f"{name}-dropped", f"Columns dropped from {name}", ["Column", "Why"], [*data["dropped_columns"].items()]),
        Table(f"{name}-explanations", f"How the explanations of {name} were made", columns, made),
    ]


def _facts(name: str, title: str, facts: Mapping[str, Any]) -> Table:
    return Table(name, title, ["What", "Value"], [[what, _text(value)] for what, value in facts.items()])


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{name} {_text(each)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return ("no", "yes")[value] if isinstance(value, bool) else str(value)
