"""The errors that users see as a message, without a traceback."""

from collections.abc import Collection
from difflib import get_close_matches


class InputError(ValueError):
    """A file, option, model or explainer of the user's is at fault; the message names the cause."""


class NotApplicable(Exception):
    """A metric has no meaning for this cell; the message gives the reason."""


def unknown(kind: str, name: str, known: Collection[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    by_lowercase = {each.lower(): each for each in known}
    nearest = get_close_matches(name.lower(), by_lowercase, n=1)
    hint = f" Did you mean {by_lowercase[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(known)}.")
