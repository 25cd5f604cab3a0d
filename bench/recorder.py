"""Times one contender with pytest-benchmark and fills in the record that the report reads."""

import time

from bench.bare_read import stored_arrays
from bench.memory import start_watching_peak

OURS = "fastlogreg"
SECONDS_PER_RECORD = 0.5
SLOW_SECONDS = 1


class Recorder:
    """The `record` fixture. Whatever is noted becomes a column of the section's table."""

    def __init__(self, benchmark, section, min_rounds):
        self.benchmark, self.min_rounds = benchmark, min_rounds
        self.seconds = None
        self.note(section=section)

    def note(self, **figures):
        known = {name: value for name, value in figures.items() if value is not None}
        self.benchmark.extra_info.update(known)

    def forget(self, *names):
        for name in names:
            self.benchmark.extra_info.pop(name, None)

    def time(self, run, workload, contender, *, role=None, X=None, rows=None, **options):
        """Time `run()` and return its result. A result that has `seconds` gives its own time.

        role: "ours", "peer" (counts towards the speed-up) or "reference" (only shown).
        X, rows: the input or just its row count, for rows/s and relative memory.
        options: `target`, the speed-up aimed for; `once=True` for slow work that needs no
        warm-up; `setup`, called untimed before each round.
        """
        role = role or ("ours" if contender == OURS else "peer")
        self.benchmark.group = workload
        self.note(workload=workload, contender=contender, role=role, target=options.get("target"))
        rounds = 1 if options.get("once") else warm_up(run)
        peak_growth = start_watching_peak()
        rounds = max(rounds, self.min_rounds)
        own_times = []

        def noting_times():
            result = run()
            own_times.append(getattr(result, "seconds", None))
            return result

        try:
            result = self.benchmark.pedantic(
                noting_times, setup=options.get("setup"), rounds=rounds
            )
        except KeyboardInterrupt:
            self.benchmark.has_error = True  # or this empty record stops the run from being saved
            raise
        extra_bytes = peak_growth()
        if all(own_times):  # the call did more than fit, so its time and memory are not the fit's
            self.benchmark.stats.stats.data[:], extra_bytes = own_times, None
        self.seconds = self.benchmark.stats.stats.median
        rows = rows if X is None else X.shape[0]
        self.note(rows_per_second=rows and rows / self.seconds)
        if rows and extra_bytes is not None:
            self.note(extra_MB=extra_bytes / 1e6)
            if X is not None and (input_bytes := size_in_bytes(X)) > 1e7:  # else it is noise
                self.note(extra_share_of_X=extra_bytes / input_bytes)
        return result


def size_in_bytes(X):
    if hasattr(X, "memory_usage"):
        return int(X.memory_usage().sum())
    return sum(array.nbytes for array in stored_arrays(X))


def warm_up(run):
    """Call `run` until it is compiled and warm; return how many rounds to time."""
    for _ in range(2):
        start = time.perf_counter()
        run()
        seconds = time.perf_counter() - start
        if 0.1 < seconds < SLOW_SECONDS:  # too short to hold a compilation
            break
    return 1 if seconds > SLOW_SECONDS else min(2000, max(3, int(SECONDS_PER_RECORD / seconds)))
