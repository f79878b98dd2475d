"""Finding the tables in a file, folder or archive, and opening them."""

import gzip
import hashlib
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, cast

from exai_bench.errors import InputError

PARQUET = (".parquet", ".pq")
TABLES = (".csv", ".tsv", ".tab", *PARQUET)  # what is read from a folder
TEXT = ".txt"  # read when it is asked for, or when there is nothing else
UNREAD = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".arff", ".pcap", ".pcapng", ".tar", ".tgz", ".bz2", ".xz", ".7z")


@dataclass(frozen=True)
class File:
    path: Path
    member: str | None = None  # within a zip archive

    @property
    def name(self) -> PurePath:
        """The file's own name, in lower case and without `.gz`."""
        return PurePath(PurePath(self.member or self.path).name.lower().removesuffix(".gz"))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _reading(self), ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(self.path.open("rb"))
            if self.member:
                stream = stack.enter_context(stack.enter_context(zipfile.ZipFile(stream)).open(self.member))
            if str(self).lower().endswith(".gz"):
                stream = cast(IO[bytes], stack.enter_context(gzip.open(stream)))
            yield stream

    def __str__(self) -> str:
        return str(self.path / (self.member or ""))


def listing(path: Path) -> list[File]:
    """List the file itself, or whatever may be a table in the folder or archive, at any depth."""
    if path.is_dir():
        inside = [each for each in sorted(path.rglob("*")) if each.is_file() and _visible(each.relative_to(path))]
        files = [file for each in inside for file in _unpacked(each)]
    elif not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    elif path.suffix.lower() == ".zip":
        files = _unpacked(path)
    elif (suffix := File(path).name.suffix) in UNREAD:
        raise InputError(f"{path}: {suffix} files are not read. Save the table as CSV, TSV or Parquet.")
    else:
        return [File(path)]
    return [file for file in files if file.name.suffix in (*TABLES, TEXT)]


def tables_in(path: Path) -> list[File]:
    files = listing(path)
    if not files:
        raise InputError(f"{path} holds no CSV, TSV or Parquet file.")
    return [file for file in files if file.name.suffix != TEXT] or files


def checksum(path: Path) -> str:
    with _reading(path), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _unpacked(path: Path) -> list[File]:
    if path.suffix.lower() != ".zip":
        return [File(path)]
    with _reading(path), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if _visible(PurePath(member.filename))]
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{path} is protected by a password. Unpack it first.")
    return [File(path, member.filename) for member in members if not member.is_dir()]


def _visible(relative: PurePath) -> bool:
    return not any(part.startswith((".", "~$", "__MACOSX")) for part in relative.parts)


@contextmanager
def _reading(what: object) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, NotImplementedError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{what} can't be read: {error}") from error
