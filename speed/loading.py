"""Loading a folder of the size and layout of CICIDS-2017."""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from exai_bench.data import KNOWN
from speed.figure import Figure
from speed.inputs import Inputs
from speed.process import run

FILES, ROWS_PER_FILE, PATTERNS = 8, 350_000, 10_000
LABELS = {"BENIGN": 0.8, "DoS Hulk": 0.13, "PortScan": 0.06, "FTP-Patator": 0.005, "Bot": 0.005}
LOAD = """
import pathlib, sys
from exai_bench.data import load, locate
from exai_bench.profile import Profile
load(locate("cicids-2017", pathlib.Path(sys.argv[1])), Profile.named("standard"), 0)
"""


def measure(_: Inputs) -> Iterator[Figure]:
    """2.8 million generated CICIDS rows in 30 s and 2 GB, with memory flat in the number of rows."""
    usages = []
    with TemporaryDirectory(prefix="exai-speed-") as root:
        (folder := Path(root) / "cicids-2017").mkdir()
        for file in range(FILES):
            _write(folder / f"{file}.csv", file)
            if file + 1 in (FILES // 2, FILES):
                usages.append(run(sys.executable, "-c", LOAD, root))
    half, whole = usages
    yield Figure("time", whole.seconds, " s", at_most=30)
    yield Figure("peak memory", whole.gigabytes, " GB", at_most=2)
    yield Figure("peak memory, against that of half the rows", whole.gigabytes / half.gigabytes, "×", at_most=1.2)


def _write(path: Path, number: int) -> None:
    """Heavy-tailed patterns, half of their cells zero, made distinct rows by their durations."""
    rng = np.random.default_rng(number)
    others = [name for name in KNOWN["cicids-2017"].features if name not in ("Flow Duration", "Protocol")]
    values = rng.lognormal(5, 3, (PATTERNS, len(others))).round(2) * rng.integers(2, size=(PATTERNS, len(others)))
    labels = rng.choice(list(LABELS), PATTERNS, p=list(LABELS.values()))
    patterns = [",".join([*map("{:.10g}".format, row), label]) for row, label in zip(values, labels, strict=True)]
    with path.open("w", encoding="utf-8") as file:
        file.write(",".join(["Flow Duration", *others, "Label"]) + "\n")
        durations = rng.integers(120_000_000, size=ROWS_PER_FILE).tolist()
        file.writelines(f"{duration},{patterns[row % PATTERNS]}\n" for row, duration in enumerate(durations))
