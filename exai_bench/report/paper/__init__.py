"""The nine conclusions of Arreche et al. (IEEE Access, 2024), held against a run on the paper's data sets."""
