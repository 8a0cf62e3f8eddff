"""The `downslope` command. Only the standard library is loaded until a command has work to do."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextvars import copy_context

from downslope.cli.arguments import parse
from downslope.errors import DataError, DivergenceError, OptionError
from downslope.training.options.keywords import on_command_line

FAILED, BAD_OPTIONS, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if argv is None:
        # The process is ours. Searching Numba's many objects for cycles, while it loads and
        # again on the way out, would be a third of a small fit's time.
        gc.set_threshold(500_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    command, arguments = parse(argv)
    context = copy_context()
    context.run(on_command_line.set, True)
    try:
        from downslope.cli import commands

        context.run(getattr(commands, command), **arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _fail("Interrupted.", INTERRUPTED)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OptionError as error:
        return _fail(str(error), BAD_OPTIONS)
    except (DataError, DivergenceError) as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(
            ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
        )
    except MemoryError:
        return _fail("There is not enough memory. Use fewer rows or build fewer features.")
    except Exception as error:
        if os.environ.get("DOWNSLOPE_TRACEBACK"):
            raise
        return _fail(
            f"A fault in Downslope: {error!r}. Set DOWNSLOPE_TRACEBACK=1 to see where, and please "
            "report it."
        )
    return 0


def _fail(message: str, status: int = FAILED) -> int:
    from downslope.cli.terminal import tell

    tell(message, "error")
    return status
