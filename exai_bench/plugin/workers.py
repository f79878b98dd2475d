"""How the controller hands tests to xdist's workers."""

import pytest
from xdist.remote import Producer
from xdist.scheduler import LoadScopeScheduling

from exai_bench.plugin.items import unit


class Workers:
    def __init__(self, session: pytest.Session) -> None:
        self.units = {item.nodeid: unit(item) for item in session.items}

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Producer) -> LoadScopeScheduling | None:
        if config.getoption("dist") != "load":  # the user chose a scheduler
            return None
        config.option.loadscopereorder = False
        return ByUnit(config, log, self.units)


class ByUnit(LoadScopeScheduling):
    def __init__(self, config: pytest.Config, log: Producer, units: dict[str, str]) -> None:
        super().__init__(config, log)
        self.units = units

    def _split_scope(self, nodeid: str) -> str:
        return self.units.get(nodeid, nodeid)
