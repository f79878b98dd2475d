"""The bounds on what is read."""

MAX_COLUMNS = 5_000
MAX_CLASSES = 200
MAX_LINE = 1_000_000  # characters
MIN_CLASS_ROWS = 10  # distinct rows; a smaller class is left out
