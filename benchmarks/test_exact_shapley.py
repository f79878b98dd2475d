import pytest

from exai_bench.study.cell import short


@pytest.mark.exai("exact_shapley")
def test_exact_shapley(cell):
    """Attributions point the way that exact Shapley values do, and Kernel SHAP's are close to them."""
    found, floor, most = cell.measure(), cell.expected["similarity"], cell.expected["kernel_error"]

    assert found.similarity >= floor, short("The cosine", found.similarity, floor, found.similarity_interval)
    if found.algorithm == "Kernel SHAP":
        assert found.score <= most, short("The relative error", found.score, most, found.interval)
