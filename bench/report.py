"""Write a saved run's tables and charts into docs/benchmarks.md.

Text outside the page's two marker lines is kept. Of several runs, a later record replaces an
earlier one of the same name, so a subset can be run again.
"""

import argparse
import json
from pathlib import Path

from bench import charts, tables

ROOT = Path(__file__).parent.parent
START, END = "<!-- results: written by bench/report.py -->", "<!-- end of results -->"


def merged(paths):
    benchmarks, skipped = {}, {}
    for path in paths:
        run = json.loads(path.read_text(encoding="utf-8"))
        benchmarks |= {benchmark["fullname"]: benchmark for benchmark in run["benchmarks"]}
        skipped |= run["skipped"]
    skipped = {name: reason for name, reason in skipped.items() if name not in benchmarks}
    return run | {"benchmarks": list(benchmarks.values()), "skipped": skipped}


def draw_charts(run, folder):
    rows = tables.records(run)
    links = {}
    convergence = [row for row in rows if row["section"] == tables.CONVERGENCE]
    for section, name, draw, shown in [
        (
            tables.HEADLINE,
            "speed-up.png",
            charts.speed_up_chart,
            tables.counted(tables.speed_ups(rows)),
        ),
        (tables.CONVERGENCE, "gap-against-time.png", charts.convergence_chart, convergence),
    ]:
        if shown:
            (folder / "images").mkdir(parents=True, exist_ok=True)
            draw(shown).savefig(folder / "images" / name)
            links[section] = f"images/{name}"
    return links


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, help="default: the last saved run")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "benchmarks.md")
    arguments = parser.parse_args()
    saved = sorted(ROOT.glob(".benchmarks/*/*.json"), key=lambda path: path.stat().st_mtime)
    if not arguments.runs and not saved:
        parser.error("no saved run: run python ci/bench.py first")
    run, page = merged(arguments.runs or saved[-1:]), arguments.page
    results = tables.markdown(run, draw_charts(run, page.parent))
    text = page.read_text(encoding="utf-8") if page.exists() else "# Benchmarks\n"
    before, after = text.partition(START)[0].rstrip(), text.partition(END)[2] or "\n"
    page.write_text(f"{before}\n\n{START}\n\n{results}\n\n{END}{after}", encoding="utf-8")
    print(f"Wrote {page}")


if __name__ == "__main__":
    main()
