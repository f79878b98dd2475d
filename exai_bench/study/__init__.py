"""From a study's spec to its verdicts and results. docs/extending.md follows one cell through these files."""
