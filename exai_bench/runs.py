"""The runs of one command, one for each seed, with the folder and the report that they share."""

from collections.abc import Sequence
from pathlib import Path

from exai_bench import report
from exai_bench.study import results
from exai_bench.study.cell import Study
from exai_bench.study.folder import RunFolder, inputs_of, new_folder
from exai_bench.study.results import Results
from exai_bench.study.run import Run


class Runs:
    """A single run keeps its files in the folder itself. Several keep theirs in `seed-N` subfolders."""

    def __init__(self, studies: Sequence[Study], *, command: str, workers: int = 0) -> None:
        self.by_seed = {study.spec.seed: Run(study, command=command, workers=workers) for study in studies}
        self.first = next(iter(self.by_seed.values()))
        self.results = [run.results for run in self.by_seed.values()]

    def open(self) -> RunFolder:
        """Take the folder that the user named, or a new one, and from now on keep the results so far in it."""
        spec = self.first.spec
        inputs = [path for run in self.by_seed.values() for path in inputs_of(run.spec)] if spec.out else []
        folder = RunFolder(spec.out or new_folder(spec.config.project / "reports"), inputs, list(self.by_seed))
        for seed, run in self.by_seed.items():
            run.folder = folder.of_seed(seed)
            run.save()
        return folder


def write(runs: Sequence[Results], folder: RunFolder) -> Path:
    """Write each run's results and report and, if there are several, one report over them. Return the main report."""
    for run in runs:
        results.write(run, folder.of_seed(run["seed"]) / "results.json")
        page = report.write(run, folder.of_seed(run["seed"]))
    return report.write_seeds(runs, folder.path) if len(runs) > 1 else page
