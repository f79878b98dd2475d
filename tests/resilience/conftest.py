"""Real runs, each in a process group of its own, from a copy of the checkout."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[2]
SMALL = ["--exai-model=svm", "--exai-explainer=lime,random", "--exai-metric=sparsity,stability,classifier"]
SETTINGS = (
    "[run]\nstock = true\n[profile]\ntrain_rows = 600\ntest_rows = 300\nexplained_rows = 15\nlime_samples = 300\n"
)
PATIENCE = 300  # seconds
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "EXAI_"))}


def copy_checkout(folder):
    for name in ("exai_bench", "benchmarks", "fixtures"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("baselines"))
    for file in (ROOT / "conftest.py", ROOT / "pyproject.toml", Path(__file__).with_name("faults.py")):
        shutil.copy(file, folder)
    (folder / "exai.toml").write_text(SETTINGS)
    return folder


class Bench(ExitStack):
    """A checkout, with a cache and a results folder beside it. All that it started ends with it."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.checkout, self.cache = folder, copy_checkout(folder / "checkout"), folder / "cache"

    def spawn(self, *command, fault="", **more):
        environment = ENVIRONMENT | {"FAULT": fault, "SCRATCH": str(self.folder), "EXAI_CACHE": str(self.cache)}
        process = subprocess.Popen(command, cwd=self.checkout, env=environment, start_new_session=True, **more)
        self.enter_context(process)
        self.callback(self._end, process)
        return process

    def start(self, *arguments, out="out", within=(), fault=""):
        return Run(self, self.folder / out, [*within, sys.executable, "-m", "pytest"], arguments, fault)

    def run(self, *arguments, **more):
        return self.start(*arguments, **more).finish()

    def entries(self):
        """An entry that is made again gets another inode."""
        return {(file.name, file.stat().st_ino) for file in self.cache.glob("*.exai")}

    @staticmethod
    def _end(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


class Run:
    def __init__(self, bench, out, command, arguments, fault):
        self.out, self.log, self.junit = out, out.with_suffix(".log"), out.with_suffix(".xml")
        usual = ["-pfaults", f"--exai-cache={bench.cache}", f"--exai-out={out}", f"--junitxml={self.junit}"]
        self.log.unlink(missing_ok=True)  # orphans may still write to it
        with self.log.open("w") as log:
            command = [*command, bench.checkout / "benchmarks", *usual, *SMALL, *arguments]
            self.process = bench.spawn(*command, fault=fault, stdout=log, stderr=log, preexec_fn=heed_ctrl_c)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.process.poll() is None, self.finish().output
            assert time.monotonic() < deadline
            time.sleep(0.005)

    def finish(self):
        self.status = self.process.wait(PATIENCE)
        self.output = self.log.read_text()
        assert "Traceback" not in self.output, self.output
        assert "INTERNALERROR" not in self.output, self.output
        return self

    @property
    def results(self):
        return json.loads((self.out / "results.json").read_text())

    @property
    def verdicts(self):
        return {(cell["metric"], cell["explainer"]): cell["verdict"] for cell in self.results["cells"]}

    @property
    def scores(self):
        """With all else that the run found, but for seconds and verdicts."""
        results = self.results
        cells = [cell for cell in results["cells"] + results["analyses"] if cell["metric"] != "efficiency"]
        return [cell | {"verdict": "", "reason": ""} for cell in cells], results["models"], results["explanations"]

    @property
    def cases(self):
        return list(ElementTree.parse(self.junit).iter("testcase"))


def heed_ctrl_c():
    """A shell turns it off for what it runs in the background."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture
def make_bench(tmp_path):
    if os.name != "posix":
        pytest.skip("these tests signal process groups")
    with ExitStack() as benches:
        yield lambda name: benches.enter_context(Bench(tmp_path / name))


@pytest.fixture
def bench(make_bench):
    return make_bench("here")


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """A run without workers. It is accepted into `baseline`, as the random explainer is meant to fail."""
    if os.name != "posix":
        pytest.skip("these tests signal process groups")
    with Bench(tmp_path_factory.mktemp("undisturbed")) as bench:
        baseline = bench.folder / "baseline.json"
        run = bench.run(f"--exai-baseline={baseline}", "--exai-accept")
    assert (run.status, len(run.verdicts)) == (0, 4), run.output
    run.baseline, run.cache, run.entries = f"--exai-baseline={baseline}", bench.cache, len(bench.entries())
    return run


@pytest.fixture
def warm(bench, undisturbed):
    """A bench whose cache has the small study already."""
    shutil.copytree(undisturbed.cache, bench.cache)
    return bench
