"""What the results file keeps of data, models and explanations: enough to draw them, and to tell that they moved."""

import numpy as np

from exai_bench.arrays import Floats
from exai_bench.data.dataset import Dataset
from exai_bench.metrics.ranking import relative, sound
from exai_bench.study.results import DatasetResult, ExplanationResult, ModelResult
from exai_bench.study.study import Part

PROBED_ROWS = 250
PROJECTIONS = 16
SEEN_IN_TRAINING = "It came fitted and there is no separate test file, so it may have seen the test rows in training."


def of_dataset(data: Dataset) -> DatasetResult:
    return {
        "fingerprint": data.fingerprint,
        "source": data.source,
        "features": data.features,
        "classes": data.classes,
        "categorical": data.categorical,
        "train_rows": len(data.y_train),
        "test_rows": len(data.y_test),
        "class_rows": {
            name: [int(np.sum(y == label)) for y in (data.y_train, data.y_test)]
            for label, name in enumerate(data.classes)
        },
        "dropped_columns": data.dropped_columns,
        "counts": data.counts,
        "notes": data.notes,
        "identifiers": data.identifiers,
        "planted": data.planted,
        "noise": data.noise,
    }


def of_model(part: Part) -> ModelResult:
    name = str(part.model_name)
    unsure = part.settings.models[name].fitted and not part.data.separate_test
    return {
        "dataset": part.dataset,
        "model": name,
        "predictions": part.per_model("predictions", lambda: _predictions(part)).tolist(),
        "notes": [*part.model.notes, *[SEEN_IN_TRAINING] * unsure],
    }


def of_explanations(part: Part) -> ExplanationResult:
    found = part.explanations()
    values, first, runs = found.values, found.runs[0], [*found.runs, *found.local_runs]
    redrawn = sound(found.redrawn)
    return {
        "dataset": part.dataset,
        "model": str(part.model_name),
        "explainer": str(part.explainer_name),
        "algorithm": first.algorithm,
        "units": first.units,
        "rows": len(values),
        "background_rows": first.background_rows,
        "additivity_gap": max((run.additivity_gap for run in runs if run.additivity_gap is not None), default=None),
        "accelerated": all(run.accelerated for run in runs),
        "fallback": next((run.fallback for run in runs if run.fallback), ""),
        "degenerate": float(1 - found.is_sound.mean()),
        "features_per_row": float((np.abs(relative(values)) > 1e-5).sum(axis=1).mean()),
        "importance": found.importance.tolist(),
        "signed": values.mean(axis=0).tolist(),
        "sketch": (_frozen().choice([-1, 1], len(values)) @ values / np.sqrt(len(values))).tolist(),
        "noise": np.sqrt(np.mean((redrawn - found.local[0]) ** 2, axis=0)).tolist(),
    }


def _predictions(part: Part) -> Floats:
    """Random projections, whose root mean square change is about that of a row's probabilities.

    Half of the rows are mixtures of two: models that agree on real flows still differ there, and explainers see it.
    """
    rng, X = _frozen(), part.data.X_test
    real, others = X[rng.randint(len(X), size=(2, PROBED_ROWS))]
    answers = part.model.predict_proba(np.vstack([real, np.where(rng.rand(*real.shape) < 0.5, real, others)]))
    return rng.choice([-1, 1], (PROJECTIONS, answers.size)) @ answers.ravel() / np.sqrt(len(answers))


def _frozen() -> np.random.RandomState:
    """NumPy promises that this stream never changes. Saved baselines depend on it."""
    return np.random.RandomState(0)
