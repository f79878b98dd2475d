"""Generated flows with text, integers and missing numbers, as a user's model meets them."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    """`bytes` marks dos, and a missing `duration` marks a scan. The classes overlap, so that thresholds matter."""
    rng, rows = np.random.default_rng(0), 600
    kind = rng.choice(["normal", "dos", "scan"], rows)
    return pd.DataFrame(
        {
            "duration": np.where((kind == "scan") ^ (rng.random(rows) < 0.05), np.nan, rng.exponential(size=rows)),
            "proto": np.where((kind == "scan") ^ (rng.random(rows) < 0.2), "udp", "tcp"),
            "service": np.where((kind == "dos") & (rng.random(rows) < 0.3), "dns", rng.choice(["http", "ssh"], rows)),
            "bytes": rng.poisson(np.where(kind == "dos", 50, 35)),
            "port": rng.choice([22, 53, 80, 443], rows),
            "errors": rng.poisson(np.where(kind == "scan", 2, 0.3)),
            "attack_cat": kind,
        }
    ).round(4)
