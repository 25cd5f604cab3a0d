"""The span bound: the best speed-up that more cores could give, measured on one thread.

A launch that takes the time t and has k parts cannot take less than t * ceil(k / P) / k on P cores,
and all other work stays serial. The bound ignores memory bandwidth.
"""

import math
import sys
import time
from contextlib import ExitStack
from unittest import mock

from threadpoolctl import threadpool_limits

CORES = 16


def span_bound(fit):
    """The time of `fit`, which must use one thread, and the bound on `CORES` cores."""
    from fastlogreg.kernels.runtime.parallel import run

    saved = 0.0

    def timed_run(job, n_parts=1, n_threads=1):
        nonlocal saved
        start = time.perf_counter()
        run(job, n_parts, 1)
        saved += (time.perf_counter() - start) * (1 - math.ceil(n_parts / CORES) / n_parts)

    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        for name, module in list(sys.modules.items()):
            if name.startswith("fastlogreg.") and getattr(module, "run", None) is run:
                stack.enter_context(mock.patch.object(module, "run", timed_run))
        start = time.perf_counter()
        fit()
        seconds = time.perf_counter() - start
    return seconds, seconds / (seconds - saved)
