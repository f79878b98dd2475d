"""Users' own models: fitted ones of any library, and factories of unfitted ones."""

from exai_bench.models.own.factory import Factory
from exai_bench.models.own.fitted import Fitted, Wrapper

__all__ = ["Factory", "Fitted", "Wrapper"]
