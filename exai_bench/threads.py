"""One thread per process: workers don't fight for cores, and sums don't depend on the thread count."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController


@contextmanager
def one_thread(pools: ThreadpoolController | None = None) -> Iterator[None]:
    """Cap the thread pools that are loaded now, or those that were found earlier."""
    import sklearn.neighbors  # noqa: F401  (loads SciPy's BLAS and OpenMP, as only loaded libraries can be capped)

    with ExitStack() as restore:
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        restore.enter_context((pools or ThreadpoolController()).limit(limits=1))
        yield
