"""A small project, used as its owner would: through the command line, pytest and the files that they write."""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import exai_bench
from exai_bench.cli import main

FEATURES = ["bytes", "rate", "duration", "ttl", "jitter"]
BUDGET = {
    "explained_rows": 12,
    "local_rows": 4,
    "background_rows": 5,
    "coalitions": 64,
    "lime_samples": 100,
    "attacked_rows": 4,
    "sweep_detectors": 1,
    "timed_counts": [1],
    "folds": 2,
}
NO_LIMITS = "[expect.sparsity]\nscore = 0\n[expect.classifier]\nabove_chance = 0\n"


@dataclass
class Finished:
    status: int
    output: str
    folder: Path

    @property
    def results(self):
        return json.loads((self.folder / "results.json").read_text(encoding="utf-8"))

    @property
    def cells(self):
        return self.results["cells"] + self.results["analyses"]

    @property
    def verdicts(self):
        return [cell["verdict"] for cell in self.cells]

    @property
    def summary(self):
        return (self.folder / "summary.md").read_text(encoding="utf-8")

    @property
    def closing_lines(self):
        return self.output.rpartition("= exai-bench =")[2]


class Project:
    """The working folder, with the table `office`, the fitted model `mine` and an exai.toml."""

    baseline = Path("fixtures/baselines/quick.json")
    budget = BUDGET

    def __init__(self, flows):
        self.flows = flows

    def create(self):
        self.save_table(self.flows)
        self.save_model(FEATURES[:4])
        self.configure()

    def save_table(self, table):
        table.to_csv("flows.csv", index=False)

    def save_model(self, columns, *, trained_on=120, **parameters):
        rows = self.flows[:trained_on]
        joblib.dump(LogisticRegression(**parameters).fit(rows[columns], rows.kind), "mine.joblib")

    def save_worse_model(self, columns=FEATURES[:4]):
        self.save_model(columns, trained_on=8)

    def save_module(self, name, source):
        Path(f"{name}.py").write_text(dedent(source))
        sys.modules.pop(name, None)

    def configure(self, more="", *, dataset="office", model="mine", explainer="shap", metric="sparsity", **budget):
        """Write exai.toml. Its limits are so low that only the gate can fail a run."""
        mine = f'[models.mine]\nfile = "mine.joblib"\ndataset = "{dataset}"\n' if model == "mine" else ""
        Path("exai.toml").write_text(
            f'[run]\nmodel = "{model}"\nexplainer = "{explainer}"\nmetric = "{metric}"\nstock = true\n'
            f'[datasets.{dataset}]\npath = "flows.csv"\nlabel = "kind"\n{mine}{NO_LIMITS}{dedent(more)}\n[profile]\n'
            + "".join(f"{key} = {json.dumps(value)}\n" for key, value in (BUDGET | budget).items())
        )

    def command(self, *arguments, out="out"):
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
            status = main([str(argument) for argument in arguments])
        return Finished(status, output.getvalue(), Path(out).absolute())

    def run(self, *arguments, out="out"):
        return self.command("run", "-n", "0", "--out", out, *arguments, out=out)

    def accept(self, *arguments):
        finished = self.run("--accept", *arguments, out="accepted")
        assert finished.status == 0, finished.output
        return finished

    def start(self, *arguments, path=()):
        """Start Python in a process of its own."""
        folders = [*path, Path(exai_bench.__file__).parents[1]]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        environment["PYTHONPATH"] = os.pathsep.join(map(str, folders))
        command = [sys.executable, *map(str, arguments)]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def pytest(self, *arguments, out="out"):
        """Run pytest with the plugin; `BENCHMARKS` among the arguments stands for the study's own tests."""
        benchmarks = Path(__file__).parents[2] / "benchmarks"
        arguments = [benchmarks if argument == "BENCHMARKS" else argument for argument in arguments]
        options = ["-p", "exai_bench.plugin", "-p", "no:cacheprovider", "--noconftest", f"--exai-out={out}"]
        with self.start("-m", "pytest", *options, *arguments) as process:
            output, _ = process.communicate(timeout=600)
        return Finished(process.returncode, output, Path(out).absolute())

    def edit(self, file, change):
        content = json.loads(Path(file).read_text(encoding="utf-8"))
        change(content)
        Path(file).write_text(json.dumps(content), encoding="utf-8")

    def shift_baseline(self):
        """Move every accepted score far away, so that a cell drifts if, and only if, it is compared."""

        def shift(content):
            for cell in content["cells"] + content["analyses"]:
                cell["score"] = cell["watched"]["score"] = cell["score"] + 5

        self.edit(self.baseline, shift)


@pytest.fixture(scope="session")
def gate_flows():
    """Three classes, which `bytes` and `rate` tell apart."""
    rng, rows = np.random.default_rng(0), 300
    table = pd.DataFrame(rng.normal(size=(rows, len(FEATURES))), columns=FEATURES)
    kind = rng.choice(["normal", "dos", "scan"], rows)
    table["bytes"] += 3 * (kind == "dos")
    table["rate"] += 3 * (kind == "scan")
    return table.round(4).assign(kind=kind)


@pytest.fixture
def project(gate_flows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EXAI_DATA", raising=False)
    monkeypatch.setenv("EXAI_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # a test may rewrite a module within one second
    made = Project(gate_flows)
    made.create()
    yield made
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__") if module else "").startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture(scope="session")
def accepted_folder(gate_flows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("accepted")
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.delenv("EXAI_DATA", raising=False)
        patch.setattr(sys, "path", list(sys.path))
        made = Project(gate_flows)
        made.create()
        made.accept("--cache", tmp_path_factory.mktemp("cache"))
    return folder


@pytest.fixture
def gated(accepted_folder, project):
    """The project after `run --accept`; that run's results are in `accepted/`."""
    shutil.copytree(accepted_folder, Path.cwd(), dirs_exist_ok=True)
    return project
