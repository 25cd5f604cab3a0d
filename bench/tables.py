"""Turns the records of a saved run into Markdown tables."""

import statistics
from collections import defaultdict

CONVERGENCE = "Gap against time"
HEADLINE = "Fits"
NOT_APPLICABLE = "does not apply"  # the one reason for a skip that the report leaves out
HIDDEN = {"section", "role", "target", "versions", "hardware"}
HEADINGS = {
    "seconds": "time",
    "our_seconds": "our time",
    "peer_seconds": "its time",
    "speed_up": "speed-up",
    "rows_per_second": "rows/s",
    "GB_per_second": "GB/s",
    "budget_seconds": "budget",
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
            ratio, target = peer["seconds"] / us["seconds"], us.get("target")
            result.append(
                {
                    "section": section,
                    "workload": workload,
                    "our_seconds": us["seconds"],
                    "fastest_peer": f"{peer['contender']} {peer['setting'].split(',')[0]}".strip(),
                    "peer_seconds": peer["seconds"],
                    "speed_up": ratio,
                    "aim": target,
                    "verdict": "slower" if ratio < 1 else "below aim" * (ratio < (target or 0)),
                }
            )
    return result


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
    if column in ("speed_up", "aim"):
        return f"{three_digits(value)}x"
    if column == "gap":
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
    parts = [machine_summary(run)]
    if headline := [row["speed_up"] for row in ratios if row["section"] == HEADLINE]:
        mean = cell("speed_up", statistics.geometric_mean(headline))
        parts.append(f"The geometric mean speed-up over the {len(headline)} fits is **{mean}**.")
    lost = [row for row in ratios if row["verdict"]]
    parts += ["## Cases that we lose or that miss their aim", table(lost)]
    sections = grouped(rows, "section")
    for (section,) in sorted(sections, key=lambda key: key != (HEADLINE,)):
        parts.append(f"## {section}")
        if section in charts:
            parts.append(f"![{section}]({charts[section]})")
        details = table(sections[section,])
        if section_ratios := [row for row in ratios if row["section"] == section]:
            parts.append(table(section_ratios))
        if section_ratios or section in charts:
            details = f"<details><summary>Every contender</summary>\n\n{details}\n\n</details>"
        parts.append(details)
    skipped = [
        {"benchmark": f"`{name.split('::')[-1]}`", "reason": reason}
        for name, reason in run["skipped"].items()
        if reason != NOT_APPLICABLE
    ]
    return "\n\n".join([*parts, "## Not timed", table(skipped)])
