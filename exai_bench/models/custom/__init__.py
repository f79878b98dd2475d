"""Users' own models: fitted ones of any library, and factories of unfitted ones."""

from exai_bench.models.custom.factory import Factory
from exai_bench.models.custom.fitted import Fitted, Wrapper

__all__ = ["Factory", "Fitted", "Wrapper"]
