import pytest


@pytest.mark.exai("exact_shapley")
def test_exact_shapley(cell):
    """Attributions point the way that exact Shapley values do, and Kernel SHAP's are close to them."""
    found, expected = cell.measure(), cell.expected

    cell.expect("cosine", found.similarity, at_least=expected["similarity"], interval=found.similarity_interval)
    if found.algorithm == "Kernel SHAP":
        cell.expect("score", found.score, at_most=expected["kernel_error"], interval=found.interval)
    assert not cell.shortfalls
