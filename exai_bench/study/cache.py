"""Makes each thing once, for all metrics, workers and runs that share a folder."""

import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from platformdirs import user_cache_path

from exai_bench.seeds import digest
from exai_bench.study.environment import code_digest, packages
from exai_bench.study.files import write_whole

T = TypeVar("T")
RECENT = 48  # entries that stay in memory


def default_folder() -> Path:
    return user_cache_path("exai-bench")


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.recent: dict[str, Any] = {}
        self.private: dict[str, Any] = {}

    def get(self, key: tuple[object, ...], make: Callable[[], T], *, private: bool = False) -> T:
        """What `make` gives, under `key`, our source and the package versions.

        A private entry never leaves this process. That is for users' code, as nothing can tell when it has changed.
        """
        name = digest(code_digest(), packages(), *key)
        if private:
            if name not in self.private:
                self.private[name] = make()
            return self.private[name]
        value = self.recent.pop(name) if name in self.recent else self._stored(self.folder / f"{name}.exai", make)
        self.recent[name] = value
        if len(self.recent) > RECENT:
            del self.recent[next(iter(self.recent))]
        return value

    def _stored(self, path: Path, make: Callable[[], T]) -> T:
        """An entry is a checksum and a pickle. One that fails its checksum is made again."""
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(path.with_suffix(".exai.lock")):
            entry = path.read_bytes() if path.exists() else b""
            if hashlib.sha256(entry[32:]).digest() == entry[:32]:
                return pickle.loads(entry[32:])
            value = make()
            content = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
            write_whole(path, hashlib.sha256(content).digest() + content)
            return value
