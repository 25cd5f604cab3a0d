"""Which of our own aims a run misses. The run prints them, and the report leaves them out."""

from bench import tables

SPAN_AIMS = {1: 10, 0.05: 6}  # from each time on one thread up, the least span bound


def misses(rows):
    found = []

    def check(row, figure, value, aim, is_limit=False):
        if aim and value is not None and (value > aim if is_limit else value < aim):
            found.append({"workload": row["workload"], "figure": figure, "is": value, "aim": aim})

    for row in tables.speed_ups(rows):
        check(row, "speed-up", row["speed_up"], row["target"])
    for row in rows:
        seconds = row.get("one_thread_seconds", 0)
        aim = next((aim for least, aim in SPAN_AIMS.items() if seconds >= least), None)
        check(row, "span bound", row.get("span_bound"), aim)
        for figure, limit in row.get("limits", {}).items():
            check(row, figure.replace("_", " "), row.get(figure), limit, is_limit=True)
    for group in tables.grouped(rows, "section", "workload").values():
        times = {row["contender"]: row["seconds"] for row in group}
        if tables.DEFAULTS in times and tables.OURS in times:
            ratio = times[tables.DEFAULTS] / times[tables.OURS]
            check(group[0], "speed-up over the default fit", ratio, 1)
    return found
