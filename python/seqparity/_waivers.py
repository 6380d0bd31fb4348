"""A waiver for a backend also covers the parts of a model, which a report names after that backend."""

from collections.abc import Callable, Iterable
from typing import Any

from ._report import groups_in, rows_of


def spread_waivers(
    data: dict[str, Any], backend: str, parts: Iterable[str]
) -> Callable[[dict[str, Any]], None]:
    """Gives each part its own copy in a JSON report. The function that it returns takes those out again."""
    stated = list(data["waivers"])
    copies = [(w | {"backend": part}, w) for part in parts for w in stated if w["backend"] == backend]
    data["waivers"] = stated + [copy for copy, _ in copies]

    def gather(later: dict[str, Any]) -> None:
        later["waivers"] = stated
        for group in (group for row in rows_of(later) for group in groups_in(row["findings"])):
            if group["waiver"] not in stated:
                group["waiver"] = next((w for copy, w in copies if copy == group["waiver"]), None)

    return gather
