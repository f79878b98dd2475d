"""Reading flows from files or DataFrames into a Dataset."""

from dataclasses import replace
from typing import TYPE_CHECKING

from exai_bench.data import synthetic
from exai_bench.data.dataset import Dataset, Provenance
from exai_bench.data.known import KNOWN
from exai_bench.data.names import label_key
from exai_bench.data.source import BUILT_IN, Source, locate, present
from exai_bench.errors import unknown
from exai_bench.profile import Profile

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["BUILT_IN", "KNOWN", "Dataset", "Source", "load", "locate", "present"]


def load(
    source: Source, profile: Profile, seed: int, frame: "DataFrame | None" = None, test_frame: "DataFrame | None" = None
) -> Dataset:
    """Read, clean, split and sample a source. Of the profile, only `train_rows` and `test_rows` are read."""
    if frame is not None or test_frame is not None:
        source = replace(source, frame=frame, test_frame=test_frame)
    if source.generated:
        data = synthetic.generate(profile, seed)
    else:
        from exai_bench.data.prepare import prepare

        data = prepare(source, profile, seed)
    normal = data.normal if source.normal is None else _class_named(source.normal, data)
    return replace(data, normal=normal, provenance=Provenance(source, profile, seed))


def _class_named(label: str, data: Dataset) -> int:
    for name, index in [*zip(data.classes, range(len(data.classes)), strict=True), *data.labels.items()]:
        if label_key(name) == label_key(label):
            return index
    raise unknown("normal class", label, data.classes)
