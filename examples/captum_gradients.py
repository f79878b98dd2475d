"""Captum's Integrated Gradients as an explainer. Cells whose model is no torch network are skipped."""

import numpy as np
from captum.attr import IntegratedGradients


def integrated_gradients(model, dataset, X, classes, rng):
    """The mean over paths from eight training rows."""
    network = model.network
    starts = dataset.X_train[rng.integers(len(dataset.X_train), size=8)]
    per_input = IntegratedGradients(network.estimator).attribute(
        network.inputs(X.repeat(len(starts), axis=0)),
        baselines=network.inputs(starts),
        target=int(network.output_of[classes[0]]),
    )
    # A one-hot feature has several inputs; their attributions add up.
    per_feature = np.bincount(network.feature_of, per_input.mean(dim=0).detach().numpy(), minlength=X.shape[1])
    return per_feature[None]
