"""The `explore` command."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from downslope.cli.terminal import tell
from downslope.errors import OptionError
from downslope.tables import ReadOptions, source_paths
from downslope.training.files import check_destination, replacing


def explore(
    output: Path,
    data: Sequence[str] = (),
    target: str | None = None,
    feature: str | None = None,
    **reading: Any,
) -> None:
    # Imported here so that the other commands load neither Jinja2 nor the textbook solvers.
    from downslope.explore.page import explorer_page
    from downslope.explore.points import houses, read_points

    if not data:
        if target is not None or feature is not None or reading:
            raise OptionError(
                "Name the table to read, or give only --output to see the built-in houses."
            )
        check_destination(output, [])
        points = houses()
    elif target is None or feature is None:
        raise OptionError("Name the table's two columns: --target for y, and --feature for x.")
    else:
        check_destination(output, source_paths(data))
        points = read_points(data, target, feature, ReadOptions(**reading))
        for note in points.notes:
            tell(note)
    page = explorer_page(points)
    with replacing(output) as file:
        file.write(page)
    print(f"Saved the explorer to {str(output)!r}. Open it in a browser.")
