"""Whether repeated runs agree."""

from exai_bench.report.document import Block, Group, Mark
from exai_bench.report.sections.common import Column, cell_table, control, per_dataset, scored
from exai_bench.report.view import View
from exai_bench.report.wording import meaning, span

INTRO = (
    f"{meaning('stability')} It is the share of the top k features that all runs have in common. Global stability, the "
    "score, draws new rows for each run; local stability keeps them, which favours Tree SHAP: it samples nothing."
)
COLUMNS: dict[str, Column] = {
    "k": "k",
    "Global": scored,
    "Global control": control,
    "Global rank correlation": "rank_correlation",
    "Local": lambda cell: Mark(cell["detail"]["local"], span(cell["detail"]["local_interval"])),
    "Local control": "local_control",
    "Local rank correlation": "local_rank_correlation",
}


def section(view: View) -> Group:
    return per_dataset(view, "Stability", INTRO, _blocks)


def _blocks(view: View, dataset: str) -> list[Block]:
    cells, note = view.measured("stability", dataset), "A range runs from the score to that of its best pair of runs."
    return [cell_table(view, cells, f"{dataset}-stability", f"Global and local stability on {dataset}", COLUMNS, note)]
