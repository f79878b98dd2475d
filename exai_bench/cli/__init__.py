"""The `exai-bench` command. Each subcommand imports what it needs when it runs, so that `--help` is immediate."""

import argparse
import io
import os
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path

from exai_bench.cli import commands
from exai_bench.errors import InputError
from exai_bench.options import Options

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 fine, 1 a property failed or drifted, 2 or more for bad usage or input."""
    argv = sys.argv[1:] if argv is None else argv
    arguments = parser().parse_args(argv)
    arguments.typed = shlex.join(["exai-bench", *argv])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a column's name may be beyond the console's code page
    try:
        status = arguments.command(arguments) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, such as head, has had enough; Python would flush again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (InputError, OSError) as error:
        print(f"exai-bench: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="exai-bench", description="Can SHAP and LIME be trusted on your intrusion detector?", epilog=main.__doc__
    )
    root.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    top = root.add_subparsers(required=True, metavar="COMMAND")

    run = _add(top, commands.run, *(option.name for option in fields(Options)))
    run.add_argument("-n", "--workers", type=_workers, metavar="N", help="worker processes (default auto; 0 for none)")

    compare = _add(top, commands.compare, "gate_seconds")
    compare.add_argument("old", type=Path, metavar="OLD", help="a run's folder, a results file or a baseline")
    compare.add_argument("new", type=Path, metavar="NEW", help="the same, to be judged against OLD")
    compare.add_argument(
        "--out", type=Path, metavar="DIR", help="folder for the comparison (default: a new one under ./reports)"
    )

    report = _add(top, commands.report)
    report.add_argument("run", type=Path, metavar="RUN", help="a run's folder or results file")
    report.add_argument("--export", type=Path, metavar="DIR", help="also write the figures and tables as files")

    data = top.add_parser("data", help="Download or look into a data set.")
    on_data = data.add_subparsers(required=True, metavar="COMMAND")
    _add(on_data, commands.fetch, "data", "config").add_argument(
        "name", metavar="NAME", help="nsl-kdd, cicids-2017 or simargl"
    )
    inspect = _add(on_data, commands.inspect, "label", "test", "keep", "drop", "data", "profile", "seed", "config")
    inspect.add_argument("dataset", metavar="PATH", help="a file, a folder or the name of a data set")

    cache = _add(top, commands.cache, "cache", "config")
    cache.add_argument("--prune", action="store_true", help="delete entries")
    cache.add_argument("--older-than", type=float, metavar="DAYS", help="with --prune: only entries older than this")
    return root


def _add(group: argparse._SubParsersAction, command: Callable[..., object], *options: str) -> argparse.ArgumentParser:
    """A subcommand, named and described by its function, with these of a run's options."""
    added = group.add_parser(command.__name__, help=command.__doc__, description=command.__doc__)
    added.set_defaults(command=command)
    for option in fields(Options):
        if option.name in options:
            added.add_argument(f"--{option.name.replace('_', '-')}", default=option.default, **option.metadata)
    return added


def _workers(text: str) -> int | None:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number of workers nor auto")
    return None if text == "auto" else int(text)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"exai-bench {version('exai-bench')}")
        parser.exit()
