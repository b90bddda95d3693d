from collections import defaultdict


def pytest_terminal_summary(terminalreporter):
    """How many rounds hit live work, by activity."""
    rows = defaultdict(list)
    for report in (*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")):
        if tries := [value for name, value in report.user_properties if name == "fault"]:
            activity, _, hit_live_work, ended_command = tries[-1]
            for name in (activity, "all"):
                rows[name].append(
                    (1, hit_live_work, ended_command, len(tries) - 1, report.failed, report.duration)
                )
    if rows:
        head = ("rounds", "live work", "ended it", "new tries", "failed", "seconds")
        terminalreporter.section("faults")
        terminalreporter.line(" " * 10 + "".join(f"{each:>11}" for each in head))
        for name in sorted(rows):
            sums = (sum(column) for column in zip(*rows[name], strict=True))
            terminalreporter.line(f"{name:10}" + "".join(f"{each:11.0f}" for each in sums))
