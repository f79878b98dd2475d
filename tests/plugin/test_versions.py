"""The versions that tox installs agree with those that pyproject.toml declares."""

import configparser
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
DECLARED = {canonicalize_name(each.name): each.specifier for each in map(Requirement, PROJECT["dependencies"])}


def pins(file):
    lines = (ROOT / file).read_text(encoding="utf-8").splitlines()
    pairs = (line.split("==") for line in lines if not line.startswith("#"))
    return {canonicalize_name(name): version for name, version in pairs}


def test_oldest_installs_every_declared_lower_bound():
    bounds = {name: [each.version for each in rules if each.operator == ">="] for name, rules in DECLARED.items()}
    tox = configparser.ConfigParser(interpolation=None)
    tox.read(ROOT / "tox.ini", encoding="utf-8")

    assert {name: [version] for name, version in pins("constraints-oldest.txt").items()} == bounds
    assert tox["testenv:oldest"]["constraints"].endswith("constraints-oldest.txt")
    assert tox["testenv:oldest"]["base_python"] == PROJECT["requires-python"].replace(">=", "python")


def test_the_pinned_versions_are_allowed():
    pinned = pins("constraints.txt")

    assert [name for name in DECLARED.keys() & pinned.keys() if pinned[name] not in DECLARED[name]] == []
