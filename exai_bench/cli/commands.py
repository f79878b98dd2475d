"""The subcommands. Each docstring is its help, and each result its exit status."""

from argparse import Namespace
from dataclasses import fields, replace
from datetime import datetime
from pathlib import Path

from exai_bench.errors import InputError
from exai_bench.options import Options

COMPILED = "exai-numba"  # the cache's subfolder for what an installed package compiles


def run(arguments: Namespace) -> int:
    """Run the study and write its report."""
    from exai_bench.cli.session import run_study

    return run_study(_options(arguments), arguments.workers, arguments.typed)


def compare(arguments: Namespace) -> int:
    """Tell what drifted between two runs."""
    from exai_bench import report
    from exai_bench.study.results import read

    old, new = read(arguments.old), read(arguments.new)
    folder = arguments.out or Path("reports", f"comparison-{datetime.now():%Y-%m-%d-%H%M%S}")
    text, drifted = report.compare(old, new, folder, gate_seconds=arguments.gate_seconds)
    print(f"{text}\nReport: {folder / 'comparison.html'}")
    return int(drifted)


def report(arguments: Namespace) -> None:
    """Write a run's report again, from its results."""
    from exai_bench import report
    from exai_bench.study.results import read

    results = read(arguments.run)
    print(f"Report: {report.write(results, arguments.run if arguments.run.is_dir() else arguments.run.parent)}")
    if arguments.export:
        report.export(results, arguments.export)
        print(f"Figures and tables: {arguments.export}")


def fetch(arguments: Namespace) -> None:
    """Download a public data set, or give the steps to get it."""
    from exai_bench.data.fetch import fetch
    from exai_bench.study.sources import data_folder

    print(fetch(arguments.name, data_folder(_configured(arguments).data)))


def inspect(arguments: Namespace) -> None:
    """Show which rows and columns would be used, and why."""
    from exai_bench.data import Source
    from exai_bench.data.inspect import describe
    from exai_bench.study.settings import resolve

    settings = resolve(replace(_options(arguments), model="", metric=""))  # those of exai.toml may not apply here
    sources = (source for source in settings.datasets.values() if isinstance(source, Source))
    print("\n\n".join(describe(source, settings.profile, settings.seed) for source in sources))


def cache(arguments: Namespace) -> None:
    """Show the size of the cache, or prune it."""
    from exai_bench.study import cache

    def amount(entries: int, size: int) -> str:
        return f"{entries:,} {'entry' if entries == 1 else 'entries'}, {size / 1e6:,.1f} MB"

    if arguments.older_than is not None and not (arguments.prune and arguments.older_than >= 0):
        raise InputError("--older-than takes 0 or more days, and goes with --prune.")
    folder = Path(_configured(arguments).cache or cache.default_folder())
    compiled = {file: file.stat().st_size for file in (folder / COMPILED).glob("*/*.nb[ci]")}
    if arguments.prune:
        print(f"Deleted {amount(*cache.prune(folder, older_than_days=arguments.older_than or 0))}.")
    if compiled and arguments.prune and not arguments.older_than:  # numba keeps no record of a file's last use
        for file in compiled:
            file.unlink(missing_ok=True)
        print(f"Deleted {sum(compiled.values()) / 1e6:,.1f} MB of compiled code.")
    elif compiled:
        print(f"{folder / COMPILED}: {sum(compiled.values()) / 1e6:,.1f} MB of compiled code.")
    print(f"{folder}: {amount(*cache.usage(folder))}.")


def _configured(arguments: Namespace) -> Options:
    from exai_bench.study.config import read

    return read(arguments.config).completed(_options(arguments))


def _options(arguments: Namespace) -> Options:
    given = vars(arguments)
    return Options(**{option.name: given[option.name] for option in fields(Options) if option.name in given})
