"""The plugin beside tests that are none of its business."""

OTHERS = """
import pytest

def pytest_generate_tests(metafunc):
    if metafunc.function.__name__ == "test_generated":
        metafunc.parametrize("cell", [1])

def test_generated(cell):
    assert cell == 1

@pytest.mark.parametrize("cell", [2])
def test_parameter(cell):
    assert cell == 2

class TestOwnFixture:
    @pytest.fixture
    def cell(self):
        return 3

    def test_own(self, cell):
        assert cell == 3

class TestWrappedFixture:
    @pytest.fixture
    def cell(self, cell):
        return cell.key.model

    def test_wrapped(self, cell):
        assert cell == "svm"
"""


def test_only_our_own_cell_is_parametrized(warm):
    (warm.checkout / "benchmarks/test_others.py").write_text(OTHERS)
    run = warm.run("-k", "test_others")

    assert run.status == 0, run.output
    assert sorted(case.get("name") for case in run.cases) == [
        "test_generated[1]",
        "test_own",
        "test_parameter[2]",
        "test_wrapped[synthetic-svm-lime]",
        "test_wrapped[synthetic-svm-random]",
    ]
