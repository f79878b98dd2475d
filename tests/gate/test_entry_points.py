"""The command line, pytest and Python run the same study, and none of them drops a part of it silently."""

import copy
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import exai_bench as xb


def figures(results):
    keys = ("metric", "model", "explainer", "score", "interval", "control", "verdict")
    return [[cell[key] for key in keys] for cell in results["cells"] + results["analyses"]]


@pytest.fixture
def evaluate(project):
    def run(model, data, explainers="shap", metrics=("sparsity",), budget=None, **options):
        budget = project.budget | (budget or {})
        return xb.evaluate(model, data, explainers, metrics=metrics, budget=budget, stock=True, **options).results

    return run


@pytest.mark.parametrize("other", ["seed", "loaded with another seed", "fewer rows"])
def test_a_trained_model_is_never_tested_on_its_training_rows(project, evaluate, other):
    data = xb.load(project.flows, label="kind")
    model, tested = xb.train("svm", data), []

    def spy(model, dataset, X, classes, rng):
        tested.extend(map(tuple, dataset.X_test))
        return X

    table, options = {
        "seed": (project.flows, {"label": "kind", "seed": 1}),
        "loaded with another seed": (xb.load(project.flows, label="kind", seed=1), {}),
        "fewer rows": (project.flows[:200], {"label": "kind"}),
    }[other]
    with suppress(xb.InputError):
        evaluate(model, table, spy, **options)

    assert set(tested).isdisjoint(map(tuple, data.X_train))


def test_a_trained_model_is_evaluated_on_its_own_split(project, evaluate):
    model = xb.train("svm", xb.load(project.flows, label="kind"))

    assert figures(evaluate(model, project.flows, label="kind")) == figures(
        evaluate("svm", project.flows, label="kind")
    )


@pytest.mark.parametrize("source", ["flows.csv", "synthetic"])
def test_the_budget_limits_the_rows(evaluate, source):
    label = None if source == "synthetic" else "kind"
    results = evaluate("svm", source, metrics=["classifier"], label=label, budget={"train_rows": 100, "test_rows": 60})
    (data,) = results["datasets"].values()

    assert data["train_rows"] <= 100
    assert data["test_rows"] <= 60


def test_a_copy_of_a_trained_model_is_the_same_model(project, evaluate):
    data = xb.load(project.flows, label="kind")
    model = xb.train("rf", data)
    original, copied = evaluate(model, data), evaluate(copy.deepcopy(model), data)

    assert copied["explanations"][0]["algorithm"] == "Tree SHAP"
    assert figures(copied) == figures(original)


class Unseeded(DecisionTreeClassifier):
    def fit(self, X, y, **options):
        rows = np.random.permutation(len(y))[:40]
        return super().fit(np.asarray(X)[rows], np.asarray(y)[rows])


@pytest.mark.parametrize("randomness", ["global", "its own"])
def test_a_factorys_scores_do_not_depend_on_the_other_cells(project, evaluate, randomness):
    def predictions(*names):
        state = np.random.RandomState(0)
        factories = {"global": Unseeded, "its own": lambda: DecisionTreeClassifier(max_features=1, random_state=state)}
        results = evaluate(
            dict.fromkeys(names, factories[randomness]), "flows.csv", metrics=["classifier"], label="kind"
        )
        return next(model["predictions"] for model in results["models"] if model["model"] == "second")

    assert predictions("first", "second") == predictions("second")


def test_pytest_the_command_line_and_python_give_identical_cells(project, evaluate):
    metrics, budget = ["classifier", "completeness", "sparsity", "stability"], {"train_rows": 150, "test_rows": 60}
    factory = '[models.tree]\nfactory = "sklearn.tree:DecisionTreeClassifier"'
    project.configure(factory, model="svm,tree", explainer="lime", metric=",".join(metrics), **budget)
    expect = {"sparsity": {"score": 0}, "classifier": {"above_chance": 0}}
    models = {"svm": "svm", "tree": DecisionTreeClassifier}

    command = figures(project.run("--cache", "one").results)
    assert len(command) == 8
    assert figures(project.pytest("BENCHMARKS", "--exai-cache=two", out="second").results) == command
    assert figures(evaluate(models, "flows.csv", "lime", metrics, budget, label="kind", expect=expect)) == command


@pytest.mark.parametrize("marker", ['exai("sparsty")', "exai"])
def test_a_mistyped_marker_is_an_error(project, marker):
    Path("test_mine.py").write_text(
        f"import pytest\ndef test_other(): pass\n@pytest.mark.{marker}\ndef test_mine(cell): cell.measure()\n"
    )
    finished = project.pytest("test_mine.py")

    assert finished.status not in (0, pytest.ExitCode.INTERNAL_ERROR)
    assert "metric" in finished.output
    assert "IndexError" not in finished.output


def test_measuring_a_second_metric_leaves_the_cells_own_record(project):
    Path("test_mine.py").write_text(
        "import pytest\n@pytest.mark.exai('sparsity')\ndef test_mine(cell):\n"
        "    cell.measure()\n    cell.measure('stability')\n"
    )
    (cell,) = [cell for cell in project.pytest("test_mine.py", out="mine").cells if cell["metric"] == "sparsity"]
    (plain,) = project.run().cells

    assert (cell["score"], cell["detail"]) == (plain["score"], plain["detail"])


def test_the_project_is_found_from_a_subfolder(gated, monkeypatch):
    gated.shift_baseline()
    Path("src/deep").mkdir(parents=True)
    monkeypatch.chdir("src/deep")
    finished = gated.run("--metric", "sparsity", "--explainer", "shap", "--model", "mine")

    assert finished.status == 1, finished.output
    assert [(cell["dataset"], cell["verdict"]) for cell in finished.cells] == [("office", "drifted")]
