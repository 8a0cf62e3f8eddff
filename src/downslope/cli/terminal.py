"""Messages beside a command's output."""

import sys

from downslope.training.wording.text import printable


def tell(message: str, label: str = "note") -> None:
    """Write one line to standard error, which leaves standard output to the result."""
    print(f"{label}: {printable(message)}", file=sys.stderr)
