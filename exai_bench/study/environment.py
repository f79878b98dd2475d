"""The code, packages and machine that a result comes from."""

import os
import platform
from functools import cache
from importlib.metadata import version

from exai_bench.paths import PACKAGE
from exai_bench.seeds import digest

PACKAGES = (
    "exai-bench",
    "lightgbm",
    "lime",
    "numba",
    "numpy",
    "pandas",
    "pyarrow",
    "scikit-learn",
    "scipy",
    "shap",
    "torch",
)
COMPUTING = (
    "data/**/*.py",
    "models/**/*.py",
    "explainers/*.py",
    "accelerated/*.py",
    "metrics/*.py",
    "study/*.py",
    "seeds.py",
)


@cache
def packages() -> dict[str, str]:
    """Versions without their build, such as torch's `+cpu`."""
    return {"python": platform.python_version()} | {name: version(name).partition("+")[0] for name in PACKAGES}


@cache
def code_digest() -> str:
    """Of our source that computes anything."""
    files = sorted(file.relative_to(PACKAGE).as_posix() for pattern in COMPUTING for file in PACKAGE.glob(pattern))
    return digest(*((PACKAGE / file).read_text(encoding="utf-8") for file in files))


def machine(workers: int) -> dict[str, str | int]:
    """`id` tells whether two runs' seconds can be compared, without naming the host."""
    return {
        "id": digest(platform.node(), platform.machine(), os.cpu_count())[:12],
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count() or 1,
        "workers": workers,
        "threads_per_worker": 1,
    }
