"""The scikit-learn models that take scaled, one-hot inputs."""

import warnings

from exai_bench.data.dataset import Dataset
from exai_bench.data.sampling import balanced
from exai_bench.models.encoding import Encoder
from exai_bench.models.model import Model
from exai_bench.models.networks import BATCH_ROWS, LEARNING_RATE, epochs
from exai_bench.models.trained import Trained, balanced_weights
from exai_bench.seeds import generator

MOST_NEIGHBOUR_ROWS = 20_000


def svm(data: Dataset, seed: int) -> Model:
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.svm import LinearSVC

    encoder = Encoder(data)
    margin = LinearSVC(C=0.01, dual=False, tol=1e-8, random_state=seed)  # stopped early, it differs by processor
    calibrated = CalibratedClassifierCV(margin, method="sigmoid", cv=2, ensemble=False)
    calibrated.fit(encoder(data.X_train), data.y_train, sample_weight=balanced_weights(data.y_train))
    return Trained("svm", calibrated, encoder)


def knn(data: Dataset, seed: int) -> Model:
    from sklearn.neighbors import KNeighborsClassifier

    encoder = Encoder(data)
    rows = balanced(data.y_train, MOST_NEIGHBOUR_ROWS, generator(seed, "neighbours"))
    neighbours = KNeighborsClassifier(5, algorithm="brute")
    return Trained("knn", neighbours.fit(encoder(data.X_train[rows]), data.y_train[rows]), encoder)


def mlp(data: Dataset, seed: int) -> Model:
    """Unweighted: scikit-learn's MLP takes weights only from 1.7, and the model must not depend on the release."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    encoder, rows = Encoder(data), len(data.y_train)
    network = MLPClassifier(
        (100,),
        batch_size=min(BATCH_ROWS, rows),
        learning_rate_init=LEARNING_RATE,
        max_iter=epochs(rows),
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the epochs are a budget
        return Trained("mlp", network.fit(encoder(data.X_train), data.y_train), encoder)
