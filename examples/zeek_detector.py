"""Stands in for your sensor and your detector: writes generated Zeek logs and a trained Pipeline to this folder."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

FEATURES = ["proto", "service", "duration", "orig_bytes", "resp_bytes", "conn_state", "orig_pkts", "resp_pkts"]
TYPES = "time string addr enum string interval count count string count count string"


def connections(rows, rng):
    """Each attack shows in most of its flows by each of three signs, so that its alerts have different reasons."""
    label = rng.choice(["Benign", "Flood", "Scan"], rows, p=[0.6, 0.2, 0.2])
    flood, scan = ((label == kind) & (rng.random((3, rows)) < 0.7) for kind in ("Flood", "Scan"))
    flows = pd.DataFrame(
        {
            "ts": (1.7e9 + rng.exponential(size=rows).cumsum()).round(3),
            "uid": [f"C{number:08x}" for number in rng.integers(2**32, size=rows)],
            "id.orig_h": [f"192.0.2.{host}" for host in rng.integers(1, 99, rows)],
            "proto": rng.choice(["tcp", "udp"], rows),
            "service": rng.choice(["http", "dns", "ssl", "ssh"], rows),
            "duration": rng.lognormal(np.where(scan[0], -4, 0)).round(5),
            "orig_bytes": rng.lognormal(np.where(flood[0], 10, 6)).astype(int),
            "resp_bytes": rng.lognormal(np.where(scan[1], 3, 7)).astype(int),
            "conn_state": np.where(scan[2] | (rng.random(rows) < 0.03), "REJ", "SF"),
            "orig_pkts": rng.poisson(np.where(flood[1], 40, 12)),
            "resp_pkts": rng.poisson(np.where(flood[2], 2, 14)),
            "label": label,
        }
    )
    flows.loc[rng.random(rows) < 0.05, "duration"] = np.nan  # Zeek gives none for an unanswered connection
    return flows


def write_log(flows, name):
    fields, types = "\t".join(flows.columns), "\t".join(TYPES.split()[: flows.shape[1]])
    header = f"#separator \\x09\n#unset_field\t-\n#path\tconn\n#fields\t{fields}\n#types\t{types}\n"
    Path(name).write_text(header + flows.to_csv(sep="\t", na_rep="-", header=False, index=False))


rng = np.random.default_rng(0)
history = connections(4000, rng)
coder = OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["proto", "service", "conn_state"]
booster = HistGradientBoostingClassifier(max_iter=40, max_depth=4, random_state=0)
detector = make_pipeline(make_column_transformer(coder, remainder="passthrough"), booster)
joblib.dump(detector.fit(history[FEATURES], history["label"]), "ids.joblib")
write_log(connections(3000, rng), "conn.log")
write_log(connections(20, rng).drop(columns="label"), "today.log")
