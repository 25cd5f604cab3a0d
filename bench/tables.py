"""Turns the records of a saved run into Markdown tables."""

import statistics
from collections import defaultdict

from bench.recorder import OURS

CONVERGENCE = "Gap against time"
HEADLINE = "Fits"
# Sorted rows repeat other workloads, which would then count three times.
FITS = HEADLINE, "Heavy fits", "Lasso paths", "Fit and summary", "Small"
LEAST_SECONDS = 0.01  # that the peer takes on a fit which counts towards the mean
OUR_COSTS = "Passes, memory and many cores"
DEFAULTS = "scikit-learn defaults"
NOT_APPLICABLE = "does not apply"  # the one reason for a skip that the report leaves out
HIDDEN = {"section", "role", "target", "limits", "versions", "hardware"}
HEADINGS = {
    "seconds": "time",
    "our_seconds": "our time",
    "peer_seconds": "its time",
    "speed_up": "speed-up",
    "rows_per_second": "rows/s",
    "GB_per_second": "GB/s",
    "budget_seconds": "budget",
    "default_seconds": "scikit-learn's default fit",
    "default_gap": "its gap",
    "one_thread_seconds": "on one thread",
    "span_bound": "span bound, 16 cores",
}


def hardware(machine):
    return f"{machine['cpu'].get('brand_raw', machine['machine'])}, {machine['cpu']['count']} cores"


def records(run):
    """Flat records, with fallbacks for benchmarks that noted nothing."""
    return [
        {
            "section": benchmark["group"] or "Other",
            "workload": benchmark["name"],
            "contender": "",
            "setting": "",
            "seconds": benchmark["stats"]["median"],
            **benchmark["extra_info"],
        }
        for benchmark in run["benchmarks"]
    ]


def grouped(rows, *keys):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def speed_ups(rows):
    """The fastest peer's time over ours, wherever both were timed."""
    result = []
    for (section, workload), group in grouped(rows, "section", "workload").items():
        ours = [row for row in group if row.get("role") == "ours"]
        peers = [row for row in group if row.get("role") == "peer"]
        if ours and peers:
            us, peer = ours[0], min(peers, key=lambda row: row["seconds"])
            default = next((row for row in group if row["contender"] == DEFAULTS), {})
            result.append(
                {
                    "section": section,
                    "workload": workload,
                    "our_seconds": us["seconds"],
                    "fastest_peer": f"{peer['contender']} {peer['setting'].split(',')[0]}".strip(),
                    "peer_seconds": peer["seconds"],
                    "speed_up": peer["seconds"] / us["seconds"],
                    "target": us.get("target"),
                    "default_seconds": default.get("seconds"),
                    "default_gap": default.get("gap"),
                }
            )
    return result


def counted(ratios):
    return [r for r in ratios if r["section"] in FITS and r["peer_seconds"] >= LEAST_SECONDS]


def headline(ratios):
    if not (fits := counted(ratios)):
        return ""
    mean = cell("speed_up", statistics.geometric_mean(row["speed_up"] for row in fits))
    worst = min(fits, key=lambda row: row["speed_up"])
    return (
        f"Over the {len(fits)} fits that take the fastest peer 10 ms or more, the geometric mean "
        f"speed-up is **{mean}**. The lowest is {cell('speed_up', worst['speed_up'])}, on "
        f"{worst['workload']}."
    )


def our_costs(rows):
    """What each fit costs us, beside its time."""
    fields = "workload", "passes", "bare_reads", "extra_MB", "one_thread_seconds", "span_bound"
    ours = [row for row in rows if row["section"] in FITS and row["contender"] == OURS]
    return [{field: row.get(field) for field in fields} for row in ours]


def three_digits(number):
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def cell(column, value):
    if value is None or isinstance(value, str):
        return value or ""
    if column.endswith("seconds"):
        unit, size = ("s", 1) if value >= 1 else ("ms", 1e-3) if value >= 1e-3 else ("µs", 1e-6)
        return f"{three_digits(value / size)} {unit}"
    if column == "rows_per_second":
        return f"{three_digits(value / 1e6)} M" if value >= 1e6 else three_digits(value)
    if column in ("speed_up", "span_bound", "time_ratio"):
        return f"{three_digits(value)}x"
    if column.endswith("gap"):
        return f"{max(value, 0):.0e}"
    if column == "extra_share_of_X":
        return f"{value:.1%}"
    if column == "extra_MB":
        return f"{value:,.0f}"
    return three_digits(value) if isinstance(value, int | float) else str(value)


def table(rows):
    """A column for each field that any row fills, padded so that a terminal shows it well too."""
    fields = dict.fromkeys(field for row in rows for field in row if field not in HIDDEN)
    columns = [field for field in fields if any(row.get(field) not in (None, "") for row in rows)]
    if not columns:
        return "None."
    lines = [[HEADINGS.get(column, column.replace("_", " ")) for column in columns]]
    lines += [[cell(column, row.get(column)) for column in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines
    )


def machine_summary(run):
    machine = run["machine_info"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    settings = "".join(f" `{name}={value}`." for name, value in machine["settings"].items())
    return (
        f"Profile `{run['profile']}` on {hardware(machine)}; Python {machine['python_version']}, "
        f"{versions}.{settings} Times are medians."
    )


def markdown(run, charts):
    """`charts` maps a section's title to its image's relative path."""
    rows = records(run)
    ratios = speed_ups(rows)
    parts = [machine_summary(run), headline(ratios)]
    parts += [f"![Speed-up by workload]({charts[HEADLINE]})"] if HEADLINE in charts else []
    parts += ["## Cases that we lose", table([row for row in ratios if row["speed_up"] < 1])]
    sections = dict.fromkeys([*FITS, OUR_COSTS, *(row["section"] for row in rows)])
    for section in sections:
        own = [row for row in ratios if row["section"] == section]
        compared = {row["workload"] for row in own}
        others = [r for r in rows if r["section"] == section and r["workload"] not in compared]
        if section == OUR_COSTS:
            shown = [table(costs)] if (costs := our_costs(rows)) else []
        elif section == CONVERGENCE and section in charts:
            shown = [f"![{section}]({charts[section]})"]
        else:
            shown = [table(some) for some in (own, others) if some]
        parts += [f"## {section}", *shown] if shown else []
    skipped = [
        {"benchmark": f"`{name.split('::')[-1]}`", "reason": reason}
        for name, reason in run["skipped"].items()
        if reason != NOT_APPLICABLE
    ]
    parts += ["## Not timed", table(skipped)] if skipped else []
    return "\n\n".join(filter(None, parts))
