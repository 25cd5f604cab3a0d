"""The benchmark suite. Run it with `python ci/bench.py`."""
