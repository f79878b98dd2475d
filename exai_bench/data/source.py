"""Where a data set is, and how it is to be read."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from exai_bench.data.files import PARQUET, TEXT, File, checksum, listing, tables_in
from exai_bench.data.known import KNOWN, DatasetSpec
from exai_bench.data.names import match
from exai_bench.errors import InputError, unknown
from exai_bench.seeds import digest

if TYPE_CHECKING:
    from pandas import DataFrame

    from exai_bench.data.tables import Table

SYNTHETIC = "synthetic"
BUILT_IN = (SYNTHETIC, *KNOWN)


@dataclass(frozen=True, eq=False)
class Source:
    """The files or DataFrames of a data set, with the options for reading them."""

    name: str
    path: Path | None = None
    label: str | None = None  # given for a user's table; without it the layout must be a published one
    test: Path | None = None
    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    columns: tuple[str, ...] | None = None  # exactly these features, in this order
    order: tuple[str, ...] = ()  # the order to give the features, if they turn out to be exactly these
    normal: str | None = None  # the label of normal traffic, if its name doesn't tell
    frame: "DataFrame | None" = field(default=None, repr=False)  # stands in for `path`
    test_frame: "DataFrame | None" = field(default=None, repr=False)  # stands in for `test`

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        """Return the fields in a form that can be compared: DataFrames are equal only to themselves."""
        return tuple(id(value) if name.endswith("frame") else value for name, value in vars(self).items())

    @property
    def generated(self) -> bool:
        return self.name == SYNTHETIC and self.path is None and self.frame is None

    @property
    def spec(self) -> DatasetSpec | None:
        """The published data set that the name asks for."""
        return KNOWN.get(self.name) if self.label is None else None

    def files(self) -> tuple[list[File], list[File]]:
        """List the files to train on, and those that hold a separate test set."""
        test = tables_in(self.test) if self.test else []
        if self.path is None:
            return [], test
        train, official_test = self._official_split(self.path) or (tables_in(self.path), [])
        if self.test and self.test.resolve() == self.path.resolve():
            raise InputError(f"{self.test} is given both for training and as the test set.")
        held_out = {file.path.resolve() for file in test}
        if not (train := [file for file in train if file.path.resolve() not in held_out]):
            raise InputError(f"{self.path} holds no table but the test set.")
        return train, test or official_test

    def tables(self) -> tuple[list["Table"], list["Table"]]:
        """Open the training tables, and those that hold a separate test set."""
        train_files, test_files = self.files()
        train = _open(self.frame, "The DataFrame", train_files)
        if not train:
            raise InputError(f"The data set {self.name!r} has neither a path nor a DataFrame.")
        return train, _open(self.test_frame, "The test DataFrame", test_files)

    def find_label(self, table: "Table") -> tuple[str, DatasetSpec | None]:
        """Return the label column, and the published set that gave it if the source names none."""
        if self.label is not None:
            if label := match(self.label, table.columns):
                return label, None
            raise InputError(f"{table.name}: {unknown('label column', self.label, table.columns)}")
        for spec in [self.spec] if self.spec else KNOWN.values():
            if (label := spec.label_column(table.columns)) and spec.fits(table.columns):
                return label, spec
        what = f"the layout of {self.spec.title}" if self.spec else "a known layout"
        raise InputError(f"{table.name} is not in {what}, so name its label column: one of {', '.join(table.columns)}.")

    def has_columns(self, columns: Iterable[str]) -> bool:
        """Tell whether every table has these columns, and none of them is the label or dropped."""
        if self.generated:
            return False
        train, test = self.tables()
        barred = [*self.drop, self.find_label(train[0])[0]]
        return all(match(name, table.columns) and not match(name, barred) for name in columns for table in train + test)

    def digest(self) -> str:
        """Hash the tables' contents and the options. The files' names, order and place don't count."""
        options = self.label, sorted(self.keep), sorted(self.drop), self.columns
        found = digest(self.spec and self.spec.title, *options, *map(_contents, self.files()))
        if frames := [frame for frame in (self.frame, self.test_frame) if frame is not None]:
            from exai_bench.data.tables import Frame

            found = digest(found, [Frame(frame, "The DataFrame").digest() for frame in frames])
        return found if self.normal is None else digest(found, self.normal)

    def _official_split(self, path: Path) -> tuple[list[File], list[File]] | None:
        found = sorted(listing(path), key=lambda file: file.name.suffix != TEXT)
        for spec in KNOWN.values():
            if spec.split is None or self.label is not None or found == [File(path)]:
                continue
            train, test = ([f for f in found if f.name.stem == Path(name).stem.lower()][:1] for name in spec.split)
            if train and (test or self.test):
                return train, test
            if train or test or spec is self.spec:
                raise InputError(f"{path} has no {spec.split[bool(train)]}. {spec.how_to_get}")
        return None


def locate(name_or_path: str, data_dir: Path, label: str | None = None) -> Source:
    """Return the source for a built-in name, which ignores `label`, or for a path."""
    if name_or_path == SYNTHETIC:
        return Source(SYNTHETIC)
    if name_or_path in KNOWN:
        folder = data_dir / name_or_path
        if not _filled(folder):
            problem = "holds no table" if folder.is_dir() else "is missing"
            raise InputError(f"The folder {folder} {problem}. {KNOWN[name_or_path].how_to_get}")
        return Source(name_or_path, folder)
    path = Path(name_or_path).expanduser()
    if not name_or_path or not path.exists():
        if path.suffix or path.name != name_or_path:
            raise InputError(f"There is no file or folder {path}.")
        raise unknown("data set", name_or_path, BUILT_IN)
    name = path.resolve().name if path.is_dir() else Path(path.stem if path.suffix.lower() == ".gz" else path).stem
    return Source(name if name in KNOWN and label is None else own_name(name), path, label)


def present(data_dir: Path) -> list[str]:
    """List the published data sets that are in the data folder."""
    return [name for name in KNOWN if _filled(data_dir / name)]


def own_name(name: str) -> str:
    """Return a name for a user's data that can't be taken for a built-in one."""
    return f"my-{name}" if name.lower() in BUILT_IN else name


def _open(frame: "DataFrame | None", frame_name: str, files: list[File]) -> list["Table"]:
    """Open the DataFrame, or else the files in an order that doesn't depend on their names."""
    from exai_bench.data.delimited import Delimited
    from exai_bench.data.tables import Frame, Parquet

    if frame is not None:
        return [Frame(frame, frame_name)]
    by_size = sorted(files, key=lambda file: file.path.stat().st_size)
    tables = [Parquet(file) if file.name.suffix in PARQUET else Delimited(file) for file in by_size]
    return sorted(tables, key=lambda table: table.columns)


def _filled(folder: Path) -> bool:
    return folder.is_dir() and bool(listing(folder))


def _contents(files: Iterable[File]) -> list[str]:
    return sorted(map(checksum, {file.path for file in files}))
