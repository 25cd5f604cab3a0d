"""Extra peak memory of a piece of work, as the kernel counts it, so for C libraries too."""

import ctypes
import re
from contextlib import suppress
from pathlib import Path


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def start_watching_peak():
    """Return a function that gives the peak's growth since now; it gives None off Linux."""
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # or reused free memory would go uncounted
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return lambda: None
    start = peak_bytes()
    return lambda: peak_bytes() - start
