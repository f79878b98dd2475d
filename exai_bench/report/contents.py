"""The report of one run: its sections in their order."""

from exai_bench.report.document import Document
from exai_bench.report.sections import (
    classifiers,
    completeness,
    descriptive_accuracy,
    efficiency,
    ground_truth,
    overview,
    paper,
    provenance,
    rankings,
    robustness,
    sparsity,
    stability,
    wilcoxon,
)
from exai_bench.report.view import View

SECTIONS = (
    overview.scorecards,
    classifiers.section,
    rankings.section,
    descriptive_accuracy.section,
    sparsity.section,
    stability.section,
    efficiency.section,
    robustness.section,
    completeness.section,
    wilcoxon.section,
    ground_truth.section,
    paper.section,
    provenance.section,
)


def report(view: View) -> Document:
    sections = [section(view) for section in SECTIONS]
    return Document("Which explainer can I trust here?", overview.subtitle(view), overview.opening(view), sections)
