"""What users' code raises, as a message that says whose fault it is."""

import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import extract_tb

from exai_bench.errors import InputError, NotApplicable
from exai_bench.paths import PACKAGE

LIBRARIES = PACKAGE, Path(sysconfig.get_path("stdlib"))


@contextmanager
def blamed(lead: str) -> Iterator[None]:
    try:
        yield
    except (InputError, NotApplicable):
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{lead}: {described(error)}") from error


class Attempts:
    """What went wrong when a model was given its rows in one form after another."""

    def __init__(self) -> None:
        self.forms: dict[str, str] = {}  # by cause

    @contextmanager
    def given(self, form: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self.forms.setdefault(described(error), form)

    def __str__(self) -> str:
        return " ".join(f"Given {form}: {cause}." for cause, form in self.forms.items())


def described(error: BaseException) -> str:
    """With the last line of the user's own code that it passed, if there is one."""
    frames = [(Path(frame.filename), frame.lineno) for frame in extract_tb(error.__traceback__)]
    own = [
        f" ({file.name}, line {line})"
        for file, line in frames
        if file.is_file() and not any(map(file.is_relative_to, LIBRARIES)) and "site-packages" not in file.parts
    ]
    return f"{type(error).__name__}: {' '.join(str(error).split())[:500]}{own[-1] if own else ''}"
