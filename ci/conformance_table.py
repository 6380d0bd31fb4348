"""For ci/conformance: FOLDER ROW writes one row's report, and FOLDER alone puts all reports in the table."""

import itertools
import json
import re
import sys
from pathlib import Path

from known_faults import PLUGINS, ROWS

import seqparity

PAGE = Path(__file__).parent.parent / "docs" / "conformance.md"
HEADING = [
    "Implementation",
    "Layer",
    "Known faults",
    "Cases",
    "Forward passes",
    "Backward passes",
    "Otherwise",
]


def check_row(folder, name):
    (make, *arguments), _ = ROWS[name]
    report = seqparity.check(make(*arguments), quick=True, threads=1, output=folder / "failures")
    report.save(folder / f"{name}.json")
    print(report)
    return report.exit_code


def findings_in(groups):
    for group in groups:
        yield f"{group['example']['severity']}: {group['example']['property']}"
        yield from findings_in(group.get("symptoms") or ())


def passes(row, direction):
    counts = row[direction]["verdicts"]
    return str(counts["pass"]) if any(counts.values()) else "-"


def type_of(row):
    """With the contract's options, if it is that of the type."""
    return row["contract"] if row["contract"].startswith(row["dtype"]) else row["dtype"]


def lines_for(name, report):
    """With a number for each type."""
    (backend,) = report["backends"]
    arguments, faults = ROWS.get(name) or ((), PLUGINS[name])
    title = ", ".join([backend["code_paths"][0].removesuffix(" on cpu"), *arguments[2:]])
    for layer, group in itertools.groupby(backend["rows"], lambda row: row["layer"]):
        rows = list(group)
        found = sorted({finding for row in rows for finding in findings_in(row["findings"])})
        statuses = [row["status"] if backend["status"] != "undecided" else "undecided" for row in rows]
        cells = [
            title,
            f"{layer} {', '.join(map(type_of, rows))}",
            ", ".join(f"`{fault}`" for fault in faults) or "none",
            ", ".join(str(row["cases"]) for row in rows),
            *(", ".join(passes(row, direction) for row in rows) for direction in ("forward", "backward")),
            "; ".join([*dict.fromkeys(statuses), *found]),
        ]
        yield f"| {' | '.join(cells)} |"


def write_table(folder):
    reports = {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}
    lines = [f"| {' | '.join(HEADING)} |", "|---" * len(HEADING) + "|"]
    lines += [line for name, report in reports.items() for line in lines_for(name, report)]
    PAGE.write_text(
        re.sub(r"\| Implementation .*\n(\|.*\n)*", "\n".join(lines) + "\n", PAGE.read_text(), count=1)
    )
    missing = [name for name in [*ROWS, *PLUGINS] if name not in reports]
    if missing:
        print("No report for", ", ".join(missing))
    return int(bool(missing))


if __name__ == "__main__":
    sys.exit(check_row(Path(sys.argv[1]), sys.argv[2]) if sys.argv[2:] else write_table(Path(sys.argv[1])))
