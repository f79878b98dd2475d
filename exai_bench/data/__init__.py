"""Files -> Dataset."""

from typing import TYPE_CHECKING

from exai_bench.data import synthetic
from exai_bench.data.dataset import Dataset
from exai_bench.data.known import KNOWN
from exai_bench.data.source import BUILT_IN, Source, locate, present
from exai_bench.profile import Profile

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["BUILT_IN", "KNOWN", "Dataset", "Source", "load", "locate", "present"]


def load(
    source: Source, profile: Profile, seed: int, frame: "DataFrame | None" = None, test_frame: "DataFrame | None" = None
) -> Dataset:
    """Read, clean, split and sample a source. `frame` and `test_frame` stand in for its files."""
    if source.generated and frame is None:
        return synthetic.generate(profile, seed)
    from exai_bench.data.build import build, open_tables

    return build(source, *open_tables(source, frame, test_frame), profile, seed)
