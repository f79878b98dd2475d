"""Fitting a user's trained model to a data set: which columns it takes, in what form, and which class is which."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from traceback import walk_tb
from typing import Any

import numpy as np

from exai_bench.arrays import Floats
from exai_bench.data.dataset import Dataset
from exai_bench.data.names import loose
from exai_bench.data.sampling import balanced
from exai_bench.errors import InputError, blamed
from exai_bench.models import outputs
from exai_bench.models.adapted import CustomModel, ask
from exai_bench.models.adapters import EstimatorInfo, is_from, load_file, read
from exai_bench.models.base import ModelInternals
from exai_bench.models.factory import Factory
from exai_bench.models.inputs import FRAMES, Attempts, Form, Inputs, positions_of, readings
from exai_bench.models.network import CustomNetwork
from exai_bench.seeds import generator

__all__ = ["Factory", "Fitted", "Wrapper", "load_file"]

SAMPLE_ROWS = 500


@dataclass(frozen=True)
class Fitted:
    """A trained model, with the names of its columns and classes, in its own order, where it lacks them itself."""

    model: Any
    _: KW_ONLY
    columns: Sequence[str] | None = None
    classes: Sequence[Any] | None = None


class Wrapper:
    """Stands in for the trainer of a model that needs none.

    With `coded`, the user has seen the data's codes, so a model of named columns may have been trained on them.
    """

    def __init__(self, name: str, fitted: Fitted, *, coded: bool = False) -> None:
        with blamed(f"The model {name!r} can't be read"):
            self.name, self.info, self.coded = name, read(name, fitted.model), coded
        self.columns = self.names = self.info.columns  # what the table calls them, and what the model does
        self.classes = self.info.classes
        # Where the lists only repeat the model's own names, its own order holds.
        if fitted.columns is not None:
            listed = list(map(str, fitted.columns))
            own = [column for column in self.names or () if loose(column) in map(loose, listed)]
            if len(own) == len(listed):
                self.columns = self.names = own
            else:
                self.columns, self.names = listed, self.names or listed
        if fitted.classes is not None and not outputs.same_classes(fitted.classes, self.classes or ()):
            self.classes = list(fitted.classes)

    def is_black_box(self) -> bool:
        return not (self.info.trees or is_from(self.info.predict, "torch", "Module"))

    def __call__(self, data: Dataset, seed: int = 0) -> CustomModel:
        info, positions = self.info, positions_of(self.name, self.columns, self.info.width, data)
        rows = balanced(data.y_train, SAMPLE_ROWS, generator("sample"))
        sample = replace(data, X_train=data.X_train[rows], y_train=data.y_train[rows])
        if is_from(info.predict, "torch", "Module"):
            return self._network(Inputs(data, "an array", positions), sample)
        forms: list[Form] = ["an array", *FRAMES]
        if info.columns:
            forms = [*FRAMES, "a DataFrame of codes"] if self.coded else [*FRAMES]
        choices = [
            Inputs(reading, form, positions, self.names, info.categorical)
            for form in forms
            for reading in (readings(data) if form in FRAMES else [data])
        ]
        return self._best(info, choices, sample)

    def _network(self, inputs: Inputs, data: Dataset) -> CustomModel:
        with blamed(f"The model {self.name!r} raised, given {len(inputs.positions)} columns"):
            network = CustomNetwork(self.info.estimator, inputs(data.X_train))
        model = self._best(EstimatorInfo(network.module, network.predict_proba), [inputs], data)
        if (output_of := model.output_of()) is not None:
            model.network = ModelInternals(
                "deep",
                network.module,
                network.units,
                lambda X: network.tensor(inputs(X)),
                lambda X: network.outputs(inputs(X)),
                output_of,
                np.array(inputs.positions),
            )
            if network.suits_deep_shap and outputs.LEFT_OUT not in model.class_of:
                model.internals = model.network
        return model

    def _best(self, info: EstimatorInfo, choices: list[Inputs], data: Dataset) -> CustomModel:
        """Give the model the first form of input in which it classifies the training rows best.

        A model may take the wrong form without complaint, as an encoder that ignores unknown categories does.
        """
        X, y, classes = data.X_train, data.y_train, self.classes
        answers = self._answers(info, choices, X)
        returned = next(iter(answers.values()))
        count, headings = outputs.probabilities(self.name, returned, len(X)).shape[1], getattr(returned, "columns", ())
        if classes is None and sum(outputs.by_name(headings, data) != outputs.LEFT_OUT) > 1:
            classes = list(headings)
        named = outputs.matched(self.name, classes, count, data)
        model = max(
            (CustomModel(self.name, info, inputs, np.arange(count) if named is None else named) for inputs in answers),
            key=lambda model: model.predict_proba(X)[np.arange(len(y)), y].mean().round(4),
        )
        if named is None:
            outputs.check_order(self.name, model.predict_proba(X), y, data)
        predicted = model.own_probabilities(data.X_test).argmax(axis=1)
        class_notes = outputs.class_notes(classes or data.classes, model.class_of, predicted, data)
        model.notes = [*class_notes, *model.encode.notes()]
        return model

    def _answers(self, info: EstimatorInfo, choices: list[Inputs], X: Floats) -> dict[Inputs, Any]:
        """Return the model's answer for each form of input that it answers with probabilities."""
        answers, attempts, refusals = {}, Attempts(), []
        for inputs in choices:
            with attempts.given(inputs.form):
                returned = ask(info, inputs(X))
                try:
                    outputs.probabilities(self.name, returned, len(X))
                    answers[inputs] = returned
                except InputError as refusal:
                    refusals.append(refusal)
        if all(inputs.form not in FRAMES for inputs in answers) and _reached_other_columns(attempts, choices[0]):
            raise attempts.error(f"The model {self.name!r} takes other columns; list them as `columns`.")
        if answers:
            return answers
        lead = f"The model {self.name!r} raised."
        if info.columns and choices[0].data.categorical:
            lead += " If it was trained on coded text, give it with its coding, as a Pipeline or a function."
        raise refusals[0] if refusals else attempts.error(lead)


def _reached_other_columns(attempts: Attempts, inputs: Inputs) -> bool:
    """Tell whether a DataFrame failed in an estimator that declares other columns. An array would only hide that."""
    given = list(inputs.names or inputs.data.to_frame(inputs.data.X_test[:1]).columns)
    for form, error in attempts.errors.values():
        owners = (frame.f_locals.get("self") for frame, _ in walk_tb(error.__traceback__))
        declared = (getattr(owner, "feature_names_in_", getattr(owner, "feature_names", None)) for owner in owners)
        if form in FRAMES and list(next((names for names in declared if names is not None), given)) != given:
            return True
    return False
