import pytest


@pytest.mark.exai("blinded_model")
def test_blinded_model(cell):
    """The explainer's top features lose their importance once the model can't see them."""
    found = cell.measure()
    note = "An explainer must describe the model that it is handed, not the data or a model of its own."
    if found.algorithm == "Kernel SHAP":
        note = "Too few coalitions leave noise on the blinded features. Try more, as in shap:coalitions=4096."

    cell.expect_few_degenerate()
    cell.expect("score", found.score, at_most=cell.expected["score"], interval=found.interval, note=note)
    assert not cell.shortfalls
