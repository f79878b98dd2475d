"""Files -> Dataset."""
