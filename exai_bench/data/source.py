"""Where a data set is, and how it is to be read."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from exai_bench.data.files import TEXT, File, checksum, listing, tables_in
from exai_bench.data.known import KNOWN, Layout
from exai_bench.errors import InputError, unknown
from exai_bench.seeds import digest

SYNTHETIC = "synthetic"
BUILT_IN = (SYNTHETIC, *KNOWN)


@dataclass(frozen=True)
class Source:
    name: str
    path: Path | None = None
    label: str | None = None  # given for a user's table; without it the layout must be a known one
    test: Path | None = None
    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    columns: tuple[str, ...] | None = None  # exactly these features, in this order

    @property
    def generated(self) -> bool:
        return self.name == SYNTHETIC and self.path is None

    @property
    def layout(self) -> Layout | None:
        """The known set that the name asks for."""
        return KNOWN.get(self.name) if self.label is None else None

    def files(self) -> tuple[list[File], list[File]]:
        """The files to read, and those that hold a separate test set."""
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

    def digest(self) -> str:
        """A hash of the files' bytes and the options, whatever the files' names, order and place."""
        options = self.label, sorted(self.keep), sorted(self.drop), self.columns
        return digest(self.layout and self.layout.title, *options, *map(_contents, self.files()))

    def _official_split(self, path: Path) -> tuple[list[File], list[File]] | None:
        found = sorted(listing(path), key=lambda file: file.name.suffix != TEXT)
        for layout in KNOWN.values():
            if layout.split is None or self.label is not None or found == [File(path)]:
                continue
            train, test = ([f for f in found if f.name.stem == Path(name).stem.lower()][:1] for name in layout.split)
            if train and (test or self.test):
                return train, test
            if train or test or layout is self.layout:
                raise InputError(f"{path} has no {layout.split[bool(train)]}. {layout.how_to_get}")
        return None


def locate(name_or_path: str, data_dir: Path, label: str | None = None) -> Source:
    """The source for a built-in name, which ignores `label`, or for a path."""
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
    """The known sets in the data folder."""
    return [name for name in KNOWN if _filled(data_dir / name)]


def own_name(name: str) -> str:
    """A name for a user's data that can't be taken for a built-in one."""
    return f"my-{name}" if name.lower() in BUILT_IN else name


def _filled(folder: Path) -> bool:
    return folder.is_dir() and bool(listing(folder))


def _contents(files: Iterable[File]) -> list[str]:
    return sorted(map(checksum, {file.path for file in files}))
