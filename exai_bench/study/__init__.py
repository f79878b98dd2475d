"""Makes each model and explanation once, measures the cells, judges them and keeps the results."""
