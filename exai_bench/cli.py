"""The `exai-bench` command. Each subcommand imports what it needs when it runs, so that `--help` is immediate."""

import argparse
import io
import logging
import os
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import fields, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from exai_bench.errors import InputError
from exai_bench.options import READING, Options

if TYPE_CHECKING:
    from exai_bench.study.spec import StudySpec

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or with those of the process, and return its exit status."""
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
        prog="exai-bench",
        description="Can SHAP and LIME be trusted on your intrusion detector?",
        epilog="Exit status: 0 fine, 1 a property failed or drifted, 2 or more for bad usage or input.",
    )
    root.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    top = root.add_subparsers(required=True, metavar="COMMAND")

    every = [option.name for option in fields(Options)]
    running = _add(top, run, *every)
    running.add_argument(
        "-n", "--workers", type=_workers, metavar="N", help="worker processes (default auto; 0 for none)"
    )

    studying = [name for name in every if name not in ("accept", "baseline", "gate_seconds")]
    advising = _add(top, advise, *studying)
    advising.add_argument(
        "--latency", type=_seconds, default="50ms", metavar="TIME", help="such as 50ms (default) or 0.2s"
    )
    advising.add_argument("--baseline", choices=["none"], help=argparse.SUPPRESS)  # advice is no gate
    advising.add_argument("-n", "--workers", type=_workers, help=argparse.SUPPRESS)  # timing takes one process

    explaining = _add(top, explain, *(name for name in studying if name not in ("metric", "out")))
    explaining.add_argument("file", type=Path, metavar="FILE", help="a file or folder of flows; it needs no labels")
    explaining.add_argument("--alerts", action="store_true", help="leave out the flows that the model calls normal")
    explaining.add_argument(
        "--out", type=Path, dest="table", metavar="FILE", help="a new file (default: standard output)"
    )

    comparing = _add(top, compare, "gate_seconds")
    comparing.add_argument("old", type=Path, metavar="OLD", help="a run's folder, a results file or a baseline")
    comparing.add_argument("new", type=Path, metavar="NEW", help="the same, to be judged against OLD")
    comparing.add_argument(
        "--out", type=Path, metavar="DIR", help="folder for the comparison (default: a new one under ./reports)"
    )

    reporting = _add(top, report)
    reporting.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="a run's folder or results file; several differ in their seed"
    )
    reporting.add_argument(
        "--out", type=Path, metavar="DIR", help="folder for a report over seeds (default: a new one under ./reports)"
    )
    reporting.add_argument("--export", type=Path, metavar="DIR", help="also write the figures and tables as files")

    data = top.add_parser("data", help="Download or look into a data set.")
    on_data = data.add_subparsers(required=True, metavar="COMMAND")
    _add(on_data, fetch, "data", "config").add_argument("name", metavar="NAME", help="nsl-kdd, cicids-2017 or simargl")
    inspecting = _add(on_data, inspect, "label", *READING, "data", "profile", "seed", "config")
    inspecting.add_argument("dataset", metavar="PATH", help="a file, a folder or the name of a data set")

    caching = _add(top, cache, "cache", "config")
    caching.add_argument("--prune", action="store_true", help="delete entries")
    caching.add_argument("--older-than", type=float, metavar="DAYS", help="with --prune: only entries older than this")
    return root


# The subcommands. Each docstring is the help of its command, and each result is its exit status.


def run(arguments: Namespace) -> int:
    """Run the study and write its report."""
    from exai_bench.plugin.command import run_study

    return run_study(Options.parsed(arguments), arguments.workers, arguments.typed)


def advise(arguments: Namespace) -> int:
    """Recommend the explainer to ship under a latency limit."""
    from exai_bench import advice, report, runs
    from exai_bench.progress import log
    from exai_bench.study.cell import Study

    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    spec = advice.with_candidates(_resolve_own_models(arguments, metric=",".join(advice.METRICS)))
    # The commands that the advice prints repeat all other options.
    unset: dict[str, Any] = dict.fromkeys(["model", "explainer", "metric", "out", "cache", "baseline"])
    repeated = replace(Options.parsed(arguments), **unset).as_arguments()
    advising = runs.Runs([Study(spec)], command=arguments.typed)
    with closing(advising.open()) as folder:
        advice.advise(advising.first, arguments.latency, repeated)
        page = runs.write(advising.results, folder)
    print(*advising.first.messages.values(), report.closing_table(advising.results), f"Report: {page}", sep="\n")
    return int(not all(each["explainer"] for each in advising.first.results["advice"]))


def explain(arguments: Namespace) -> None:
    """Write the reasons of each flow in a file, as CSV."""
    from exai_bench.alerts import explain_file
    from exai_bench.files import write_whole

    if arguments.table and os.path.lexists(arguments.table):
        raise InputError(f"{arguments.table} exists already. Name a new file.")
    spec = _resolve_own_models(arguments, metric="reasons")
    batches = explain_file(spec, arguments.file, alerts_only=arguments.alerts)
    if arguments.table:
        write_whole(arguments.table, "".join(batches).encode())
    else:
        sys.stdout.writelines(batches)


def compare(arguments: Namespace) -> int:
    """Tell what drifted between two runs."""
    from exai_bench import report
    from exai_bench.study.results import read_finished

    old, new = read_finished(arguments.old), read_finished(arguments.new)
    folder = arguments.out or _dated_folder("comparison")
    text, drifted = report.compare(old, new, folder, gate_seconds=arguments.gate_seconds)
    print(f"{text}\nReport: {folder / 'comparison.html'}")
    return int(drifted)


def report(arguments: Namespace) -> None:
    """Write a run's report again from its results, or one report over the runs of several seeds."""
    from exai_bench import report
    from exai_bench.study.results import read

    runs, first = list(map(read, arguments.runs)), arguments.runs[0]
    if len(runs) > 1 or arguments.out:
        page = report.write_seeds(runs, arguments.out or _dated_folder("seeds"))
        print(report.closing_table(runs))
    else:
        folder = first.parent if first.name == "results.json" else first
        # The files beside a renamed results file may be another run's.
        page = report.write(runs[0], folder if folder.is_dir() else folder.with_name(f"{folder.stem}-report"))
    print(f"Report: {page}")
    if arguments.export:
        report.export(runs, arguments.export)
        print(f"Figures and tables: {arguments.export}")


def fetch(arguments: Namespace) -> None:
    """Download a public data set, or give the steps to get it."""
    from exai_bench.data.known import fetch
    from exai_bench.study.sources import data_folder

    print(fetch(arguments.name, data_folder(_with_project_defaults(arguments).data)))


def inspect(arguments: Namespace) -> None:
    """Show which rows and columns would be used, and why."""
    from exai_bench.data import Source
    from exai_bench.data.inspect import describe
    from exai_bench.study.spec import resolve

    # Empty names override the models and metrics that exai.toml may choose.
    spec = resolve(replace(Options.parsed(arguments), model="", metric="", baseline="none"))
    sources = (source for source in spec.datasets.values() if isinstance(source, Source))
    print("\n\n".join(describe(source, spec.profile, spec.seed) for source in sources))


def cache(arguments: Namespace) -> None:
    """Show the size of the cache, or prune it."""
    from exai_bench import cache

    def amount(entries: int, size: int) -> str:
        return f"{entries:,} {'entry' if entries == 1 else 'entries'}, {size / 1e6:,.1f} MB"

    if arguments.older_than is not None and not (arguments.prune and arguments.older_than >= 0):
        raise InputError("--older-than takes 0 or more days, and goes with --prune.")
    folder = Path(_with_project_defaults(arguments).cache or cache.default_folder())
    compiled = cache.compiled_files(folder)
    if arguments.prune:
        print(f"Deleted {amount(*cache.prune(folder, older_than_days=arguments.older_than or 0))}.")
    if compiled and arguments.prune and not arguments.older_than:  # numba keeps no record of a file's last use
        for file in compiled:
            file.unlink(missing_ok=True)
        print(f"Deleted {sum(compiled.values()) / 1e6:,.1f} MB of compiled code.")
    elif compiled:
        print(f"{folder / cache.COMPILED}: {sum(compiled.values()) / 1e6:,.1f} MB of compiled code.")
    print(f"{folder}: {amount(*cache.usage(folder))}.")


def _resolve_own_models(arguments: Namespace, metric: str) -> "StudySpec":
    """Resolve the options without a baseline. Unless models are named, keep only the project's own, if it has any."""
    from exai_bench.study.spec import for_other_data, resolve

    options = replace(Options.parsed(arguments), metric=metric, baseline="none")
    spec = resolve(options)
    if spec.config.completed(options).model or not spec.config.models:
        return spec
    own = {name: model for name, model in spec.models.items() if name in spec.config.models}
    if not own:
        name, entry = next(iter(spec.config.models.items()))
        raise for_other_data(name, entry["dataset"])
    return replace(spec, models=own)


def _with_project_defaults(arguments: Namespace) -> Options:
    from exai_bench.study.config import read

    return read(arguments.config).completed(Options.parsed(arguments))


def _dated_folder(kind: str) -> Path:
    return Path("reports", f"{kind}-{datetime.now():%Y-%m-%d-%H%M%S}")


def _add(group: argparse._SubParsersAction, command: Callable[..., object], *options: str) -> argparse.ArgumentParser:
    """Add a subcommand that is named and described by its function, and takes these of a run's options."""
    added = group.add_parser(command.__name__, help=command.__doc__, description=command.__doc__)
    added.set_defaults(command=command)
    Options.declare(added.add_argument, options)
    return added


def _seconds(text: str) -> float:
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(ms|s)", text.strip())
    if not found or not float(found[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a time with its unit, such as 50ms or 0.2s")
    return float(found[1]) / (1000 if found[2] == "ms" else 1)


def _workers(text: str) -> int | None:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number of workers nor auto")
    return None if text == "auto" else int(text)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"exai-bench {version('exai-bench')}")
        parser.exit()
