"""Mistakes in a test file or on pytest's command line get a message that says what is needed."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run_pytest(tmp_path):
    """Run pytest with the entry points that pyproject.toml declares now, and return its status and output."""
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"].get("entry-points", {})
    lines = [f"{name} = {module}" for name, module in declared.get("pytest11", {}).items()]
    (tmp_path / "site/declared-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/declared-1.dist-info/METADATA").write_text("Name: declared\nVersion: 1\n")
    (tmp_path / "site/declared-1.dist-info/entry_points.txt").write_text("\n".join(["[pytest11]", *lines]))
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "EXAI_"))}
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(tmp_path / "site")])

    def run(*arguments, cwd=tmp_path):
        folders = [f"--exai-out={tmp_path / 'out'}", f"--exai-cache={tmp_path / 'cache'}"]
        command = [sys.executable, "-m", "pytest", "-pno:cacheprovider", *folders, *arguments]
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert "INTERNALERROR" not in done.stdout + done.stderr
        return done.returncode, done.stdout + done.stderr

    return run


def test_a_mistyped_marker_is_an_error(run_pytest, tmp_path):
    for name, marker in {"typo": 'exai("sparsty")', "bare": "exai", "two": 'exai("sparsity", "stability")'}.items():
        (tmp_path / f"test_{name}.py").write_text(f"import pytest\n@pytest.mark.{marker}\ndef test_it(cell): pass")

    status, output = run_pytest("-pexai_bench.plugin", "--collect-only")

    assert (status, "3 errors" in output) == (2, True), output
    assert "Did you mean 'sparsity'?" in output
    assert "takes the name of one metric" in output


def test_a_data_folder_that_pytest_takes_for_the_tests_gets_a_hint(run_pytest, tmp_path):
    status, output = run_pytest("--exai-data", tmp_path, cwd=ROOT)
    assert (status, "pytest benchmarks --exai-data DIR" in output) == (4, True), output

    status, output = run_pytest("benchmarks", "--exai-data", tmp_path, "--collect-only", cwd=ROOT)
    assert status == 0, output


def test_the_study_says_that_it_needs_pytest_benchmark(run_pytest):
    status, output = run_pytest("-pno:benchmark", "--exai-model=svm", "--exai-metric=classifier", cwd=ROOT)

    assert (status, "needs the plugin pytest-benchmark" in output) == (4, True), output
