"""A run with a baseline compares with it, or does not exit 0."""

import json
import re
import shutil
from pathlib import Path

import joblib
import pandas as pd
import pytest

import exai_bench as xb

OTHER_TABLE = '[datasets.branch]\npath = "branch.csv"\nlabel = "kind"\n'


def one_more_column(project):
    project.save_worse_model(["bytes", "rate", "duration", "ttl", "jitter"])


def one_more_row(project):
    project.save_table(pd.concat([project.flows, project.flows[:1].assign(bytes=0.12345)]))


def worse_model_and_one_more_row(project):
    one_more_row(project)
    project.save_worse_model()


def renamed_class(project):
    project.flows = project.flows.replace({"kind": {"scan": "probe"}})
    project.create()


INCOMPARABLE = {
    "a model with one more column": one_more_column,
    "one more row": one_more_row,
    "a worse model and one more row": worse_model_and_one_more_row,
    "a renamed class": renamed_class,
    "a renamed data set": lambda project: project.configure(dataset="campus"),
    "another number of explained rows": lambda project: project.configure(explained_rows=15),
    "another background": lambda project: project.configure(background_rows=6),
    "only another metric": lambda project: project.configure(metric="classifier"),
    "only another model": lambda project: project.configure(model="svm"),
}


def assert_fails_and_says_why(finished):
    assert finished.status == 1, finished.output
    assert "baseline" in finished.closing_lines.lower()
    assert "baseline" in finished.summary.lower()


def test_an_unchanged_project_passes_and_is_compared(gated):
    assert gated.run().status == 0
    gated.shift_baseline()
    assert gated.run().verdicts == ["drifted"]


@pytest.mark.parametrize("change", INCOMPARABLE.values(), ids=INCOMPARABLE)
def test_a_run_that_the_projects_baseline_does_not_apply_to_fails(gated, change):
    change(gated)

    assert_fails_and_says_why(gated.run())


@pytest.mark.parametrize("change", ["a renamed data set", "only another metric", "only another model"])
def test_a_named_baseline_with_nothing_to_compare_is_refused(gated, change):
    INCOMPARABLE[change](gated)
    finished = gated.run("--baseline", gated.baseline)

    assert finished.status >= 2
    assert "baseline" in finished.output


def test_the_gates_own_failure_counts_in_the_progress(gated):
    worse_model_and_one_more_row(gated)

    assert set(re.findall(r"\[ *(\d+)%\]", gated.run().output)) == {"100"}


def test_dropping_a_column_does_not_pass_unseen(project):
    project.configure(model="svm")
    project.accept()

    assert project.run("--drop", "jitter").status == 1


@pytest.mark.parametrize("fate", ["changed", "removed"])
def test_one_data_set_that_compares_does_not_excuse_another(project, fate):
    project.flows[:250].to_csv("branch.csv", index=False)
    project.configure(OTHER_TABLE, model="svm")
    project.accept()
    if fate == "changed":
        project.flows[:251].to_csv("branch.csv", index=False)
    else:
        project.configure(model="svm")

    assert_fails_and_says_why(project.run())


def test_the_shipped_baseline_does_not_stand_in_for_the_projects(gated):
    Path("exai.toml").write_text("")

    assert_fails_and_says_why(gated.run("--model", "svm", "--metric", "classifier"))


def test_the_shipped_baseline_may_be_passed_over_with_a_notice(project):
    Path("exai.toml").write_text("[profile]\ntrain_rows = 500\n")
    finished = project.run("--model", "svm", "--metric", "classifier")

    assert finished.status == 0
    assert "baseline does not apply" in finished.summary


def test_pytest_fails_as_the_command_does(gated):
    worse_model_and_one_more_row(gated)

    assert_fails_and_says_why(gated.pytest("BENCHMARKS"))


def test_evaluate_refuses_a_baseline_that_has_none_of_its_cells(project):
    def evaluate(metric, **options):
        model, budget = joblib.load("mine.joblib"), project.budget
        return xb.evaluate(model, project.flows, "random", label="kind", metrics=[metric], budget=budget, **options)

    evaluate("sparsity", out="first")
    with pytest.raises(xb.InputError, match="baseline"):
        evaluate("classifier", baseline="first/results.json")


@pytest.mark.parametrize("setting", [{"timing_budget": 2}, {"lime_samples": 200}, {"folds": 3}], ids=str)
def test_a_setting_that_a_cell_does_not_read_leaves_it_compared(gated, setting):
    gated.configure(**setting)
    assert gated.run().status == 0

    gated.shift_baseline()
    assert gated.run().verdicts == ["drifted"]


@pytest.mark.parametrize("model", ["mine", "svm"])
def test_another_order_of_columns_leaves_the_cells_compared(project, model):
    project.configure(model=model, metric="sparsity,classifier")
    project.accept()
    project.save_table(project.flows.iloc[:, ::-1])
    finished = project.run()
    assert finished.status == 0, finished.output

    project.shift_baseline()
    assert project.run().verdicts == ["drifted", "drifted"]


def test_one_row_that_turns_to_nan_is_not_known(project):
    project.save_module(
        "xai",
        """
        import numpy as np

        sizes, broken = {}, []

        def ablation(model, dataset, X, classes, rng):
            probes = np.where(np.eye(X.shape[1]), dataset.X_train.mean(axis=0), X)
            values = model.predict_proba(X)[:, classes] - model.predict_proba(probes)[:, classes[0]]
            sizes[X.tobytes()] = np.abs(values).sum()
            return values * np.nan if X.tobytes() in broken else values
        """,
    )
    explainer = '[explainers.mine]\nfunction = "xai:ablation"'
    project.configure(explainer, explainer="mine", metric="completeness", explained_rows=40)
    assert project.accept().verdicts == ["passed"]
    import xai

    test_rows = {row.tobytes() for row in project.flows.iloc[:, :4].to_numpy()}
    xai.broken.append(min(test_rows & xai.sizes.keys(), key=xai.sizes.get))  # the row that moves the figures least
    finished = project.run()

    assert finished.verdicts in (["failed"], ["drifted"])
    assert finished.status == 1


def test_one_known_shortfall_does_not_excuse_another(project):
    project.configure("[expect.stability]\nglobal = 1.1\nlocal = 0", metric="stability")
    assert project.accept().verdicts == ["known"]
    assert project.run().verdicts == ["known"]

    project.configure("[expect.stability]\nglobal = 1.1\nlocal = 1.1", metric="stability")
    assert project.run().verdicts == ["failed"]


def test_a_drift_names_the_upgraded_library_of_a_users_model(project):
    xgboost = pytest.importorskip("xgboost")
    project.flows = project.flows.assign(kind=pd.factorize(project.flows.kind, sort=True)[0])
    project.save_table(project.flows)
    model = xgboost.XGBClassifier(n_estimators=3, n_jobs=1).fit(project.flows[["bytes", "rate"]], project.flows.kind)
    joblib.dump(model, "mine.joblib")
    project.configure(metric="classifier")

    assert project.accept().results["packages"]["xgboost"] == xgboost.__version__
    project.shift_baseline()
    project.edit(project.baseline, lambda content: content["packages"].update(xgboost="1.0.0"))
    assert f"xgboost 1.0.0 -> {xgboost.__version__}" in project.run().output


def test_the_library_of_a_users_explainer_is_recorded(project):
    project.save_module("xai", "import sortedcontainers\ndef echo(model, dataset, X, classes, rng): return X")
    project.configure('[explainers.mine]\nfunction = "xai:echo"', explainer="mine")

    assert "sortedcontainers" in project.run().results["packages"]


def first_cell(change):
    return lambda content: change(content["cells"][0])


def scored(value):
    return first_cell(lambda cell: cell.update(score=value, watched=cell["watched"] | {"score": value}))


INVALID = {
    "killed before any cell": lambda content: content.update(complete=False, cells=[], explanations=[], models=[]),
    "killed half way": lambda content: content.update(complete=False),
    "no cells": lambda content: content.update(cells=[]),
    "a cell without its figures": first_cell(lambda cell: cell.pop("watched")),
    "a cell without its verdict": first_cell(lambda cell: cell.pop("verdict")),
    "an unknown verdict": first_cell(lambda cell: cell.update(verdict="fine")),
    "a quoted score": scored("0.7"),
    "a score that is not a number": scored(float("nan")),
    "a null score": scored(None),
    "infinite noise": first_cell(lambda cell: cell.update(spread=float("inf"))),
    "a data set without its fingerprint": lambda content: content["datasets"]["office"].pop("fingerprint"),
    "a cell of a data set that is not there": first_cell(lambda cell: cell.update(dataset="gone")),
    "too few importances": lambda content: content["explanations"][0]["importance"].pop(),
    "no explanations for its cells": lambda content: content.update(explanations=[]),
    "cells that are not a list": lambda content: content.update(cells=7),
}


@pytest.mark.parametrize("damage", INVALID.values(), ids=INVALID)
def test_an_unfinished_or_invalid_file_is_refused(gated, damage):
    shutil.copy("accepted/results.json", "bad.json")
    gated.edit("bad.json", damage)

    assert gated.command("compare", "bad.json", "accepted").status >= 2
    finished = gated.run("--baseline", "bad.json")
    assert finished.status >= 2
    assert "bad.json" in finished.output
    assert "Traceback" not in finished.output


@pytest.mark.parametrize("damage", ["killed before any cell", "a quoted score", "a score that is not a number"])
def test_compare_refuses_such_a_file_as_the_new_run_too(gated, damage):
    gated.edit("accepted/results.json", INVALID[damage])

    assert gated.command("compare", gated.baseline, "accepted").status >= 2


@pytest.mark.parametrize("damage", ["no cells", "a quoted score", "a score that is not a number"])
def test_a_damaged_baseline_of_the_project_is_not_passed_over(gated, damage):
    gated.edit(gated.baseline, INVALID[damage])
    finished = gated.run()

    assert finished.status != 0
    assert "quick.json" in finished.output
    assert "Traceback" not in finished.output


def test_compare_refuses_runs_that_share_no_cell(gated):
    gated.run("--metric", "classifier", "--baseline", "none", out="other")

    assert gated.command("compare", "accepted", "other").status >= 2


def test_a_metric_of_a_later_release_is_skipped_with_a_notice(gated):
    def add(content):
        content["analyses"].append(content["cells"][0] | {"metric": "clairvoyance"})

    gated.edit(gated.baseline, add)
    gated.edit("accepted/results.json", add)
    finished, compared = gated.run(), gated.command("compare", "accepted", "accepted")

    assert (finished.status, compared.status) == (0, 0)
    assert "clairvoyance" in finished.output
    assert "clairvoyance" in compared.output
    assert gated.command("report", "accepted").status == 0
    gated.accept()
    assert "clairvoyance" in gated.baseline.read_text()


def test_accepting_part_of_the_matrix_never_drops_the_rest(project):
    project.configure(metric="sparsity,stability")
    project.accept()
    before = project.baseline.read_bytes()
    one_more_row(project)
    finished = project.run("--accept", "--metric", "sparsity")

    assert finished.status != 0
    assert "Accepted into" not in finished.output
    assert project.baseline.read_bytes() == before


def test_cells_that_a_partial_accept_leaves_keep_their_own_settings(project):
    project.configure(metric="sparsity,stability")
    project.accept()
    project.configure(metric="sparsity,stability", background_rows=6)
    project.accept("--metric", "sparsity")
    finished = project.run()

    assert finished.verdicts[1] == "drifted"
    assert_fails_and_says_why(finished)


@pytest.mark.parametrize("change", ["one more row", "another background"])
def test_accepting_the_whole_matrix_after_a_change_mends_the_gate(gated, change):
    INCOMPARABLE[change](gated)
    gated.accept()

    assert gated.run().status == 0
    assert len(json.loads(gated.baseline.read_text())["cells"]) == 1
