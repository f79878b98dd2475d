"""Tests of your own. One that takes `cell` runs for every data set × model × explainer of exai.toml."""


def test_rows_keep_most_of_their_top_features(cell):
    assert cell.measure("stability").local >= 0.4


def test_the_top_feature_is_not_noise(cell):
    top = cell.data.features[cell.importance().argmax()]

    assert top not in cell.data.noise
