"""Time two commits in one run, turn by turn, and fail if the second is slower.

Both commits run the working tree's benchmarks. Further arguments go to pytest.
"""

import argparse
import io
import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from environment import ROOT, project_python, use_best_blas_kernels


def check_out(commit, folder):
    command = ["git", "archive", "--format=zip", commit, "fastlogreg"]
    archive = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=False)
    if archive.returncode:
        sys.exit(f"cannot read the package at {commit}")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
    shutil.copytree(ROOT / "bench", folder / "bench")
    shutil.copy(ROOT / "pyproject.toml", folder)


def best_times(python, folder, pytest_arguments):
    """Seconds by benchmark, and whether all passed. An old commit may lack a feature."""
    output = folder / "run.json"
    command = [python, "-m", "pytest", "bench", "-q", "--tb=line", "--benchmark-quiet"]
    command += [f"--benchmark-json={output}", "-o", f"cache_dir={ROOT / '.pytest_cache'}"]
    status = subprocess.run([*command, *pytest_arguments], cwd=folder, check=False).returncode
    saved = output.read_text(encoding="utf-8") if output.exists() else ""
    benchmarks = json.loads(saved)["benchmarks"] if saved else []
    return {benchmark["name"]: benchmark["stats"]["min"] for benchmark in benchmarks}, status == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("old")
    parser.add_argument("new")
    parser.add_argument("-k", default="test_fit", help="which of our benchmarks to time")
    parser.add_argument("--threshold", type=float, default=1.2, help="largest new/old that passes")
    parser.add_argument("--turns", type=int, default=2)
    options, pytest_arguments = parser.parse_known_args()
    pytest_arguments += ["-k", f"ours and ({options.k})"]
    python = project_python("bench")
    use_best_blas_kernels()

    old, new, new_passes = {}, {}, True
    with tempfile.TemporaryDirectory() as scratch:
        check_out(options.old, Path(scratch, "old"))
        check_out(options.new, Path(scratch, "new"))
        for _ in range(options.turns):  # in turns, so that a busy spell does not hit one alone
            for side, best in (("old", old), ("new", new)):
                times, passed = best_times(python, Path(scratch, side), pytest_arguments)
                best |= {name: min(time, best.get(name, time)) for name, time in times.items()}
                new_passes &= passed or side == "old"

    ratios = {name: new[name] / old[name] for name in old.keys() & new.keys()}
    print(f"\n{options.new} / {options.old}")
    for name in sorted(ratios, key=ratios.get, reverse=True):
        print(f"{ratios[name]:6.2f}  {name}{'  REGRESSION' * (ratios[name] > options.threshold)}")
    if not ratios or not new_passes:
        sys.exit("Benchmarks failed, or none ran on both commits.")
    sys.exit(max(ratios.values()) > options.threshold)


if __name__ == "__main__":
    main()
