"""Workers on other hosts. Each has a checkout, data and a cache of its own, and must agree with the controller."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pytest
from execnet import HostNotFound, RemoteError, XSpec
from xdist import workermanage
from xdist.workermanage import WorkerController as Node

from exai_bench.errors import InputError
from exai_bench.options import Options
from exai_bench.paths import BENCHMARKS
from exai_bench.seeds import digest
from exai_bench.study.environment import code_digest, packages
from exai_bench.study.study import Study

NO_CHDIR = "pyexecnetcache"  # what xdist fills in
SSH_TIMEOUTS = "-o ConnectTimeout=15 -o ServerAliveInterval=15"  # or a host that falls silent is waited for forever
FACTS = "exai_facts"


class Hosts:
    """The controller's side."""

    def __init__(self, config: pytest.Config, specs: Sequence[XSpec], study: Study) -> None:
        self.facts = _facts(study)
        manager = config.pluginmanager.getplugin("dsession").nodemanager
        if config.getoption("rsyncdir", None):
            raise pytest.UsageError("--rsyncdir can't be used: each host needs a checkout of its own.")
        for spec in specs:
            if spec.chdir == NO_CHDIR:
                raise refusal(spec, "Name its checkout: add //chdir=DIR to its --tx.")
            if spec.ssh:
                spec.ssh += f" {SSH_TIMEOUTS}"

        patch = pytest.MonkeyPatch()
        config.add_cleanup(patch.undo)
        self.folder, self.connect = config.invocation_params.dir, manager.setup_node
        patch.setattr(manager, "setup_node", self.setup_node)
        patch.setattr(manager, "roots", [])  # xdist would copy pytest there, and refuse all paths outside the copy
        patch.setattr(workermanage, "make_reltoroot", lambda roots, arguments: list(map(self.relative, arguments)))

    def setup_node(self, spec: XSpec, *arguments: Any) -> Node:
        try:
            return self.connect(spec, *arguments)
        except HostNotFound:
            raise refusal(spec, "It can't be reached.") from None
        except Exception as error:  # execnet has one for each way to connect, and each step of it
            raise refusal(spec, f"No worker starts there: {_last_line(error)}") from None

    def relative(self, argument: str) -> str:
        """A host's checkout stands for the folder that the run was started in."""
        path, separator, test = argument.partition("::")
        inside = Path(path).is_relative_to(self.folder)
        return Path(path).relative_to(self.folder).as_posix() + separator + test if inside else argument

    def pytest_configure_node(self, node: Node) -> None:
        if node.gateway.spec.chdir:
            node.workerinput[FACTS] = self.facts

    def pytest_testnodedown(self, node: Node, error: object) -> None:
        if reasons := getattr(node, "workeroutput", {}).get("usage_error"):
            raise refusal(node.gateway.spec, " ".join(reasons))
        if isinstance(error, RemoteError) and not hasattr(node, "workerinfo"):
            raise refusal(node.gateway.spec, f"pytest does not start in its folder: {_last_line(error)}")


def name_of(spec: XSpec) -> str:
    """As the user typed it."""
    typed = XSpec(str(spec))
    host = typed.ssh or typed.socket or typed.via or typed.chdir
    return f"the host {host}" if host else "this machine"


def refusal(spec: XSpec, reason: str) -> pytest.UsageError:
    return pytest.UsageError(f"Can't use {name_of(spec)}. {reason}")


def own_options(config: pytest.Config, options: Options) -> Options:
    """The controller's data and cache folders mean nothing on another host."""
    return replace(options, data=None, cache=None) if FACTS in getattr(config, "workerinput", {}) else options


def refuse_if_different(config: pytest.Config, study: Study) -> None:
    """The worker's side. Data that the controller lacks does no harm."""
    if expected := config.workerinput.get(FACTS):  # type: ignore[attr-defined]
        found = _facts(study)
        differences = [
            f"{name} is {found.get(name, 'missing')} there and {fact} here"
            for name, fact in expected.items()
            if found.get(name) != fact
        ]
        if differences:
            raise InputError(f"It differs from this machine: {'; '.join(differences)}.")


def _facts(study: Study) -> dict[str, str]:
    """All that scores and verdicts depend on."""
    settings = study.settings
    tests = (file.read_text(encoding="utf-8") for file in sorted(BENCHMARKS.glob("*.py")))
    facts = {
        **packages(),
        "the digest of exai-bench's source": digest(code_digest(), *tests)[:12],
        "the seed": settings.seed,
        "the stock option": settings.stock,
        "the list of models": ",".join(settings.models),
        "the list of explainers": ",".join(settings.explainers),
        **{f"the profile's {name}": value for name, value in asdict(settings.profile).items()},
        **{
            f"the threshold {metric}.{name}": limit
            for metric, limits in settings.thresholds.items()
            for name, limit in limits.items()
        },
        **{f"the data set {name}": data.fingerprint[:12] for name, data in study.datasets.items()},
    }
    return {name: str(fact) for name, fact in facts.items()}


def _last_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1].rstrip(".") + "."
