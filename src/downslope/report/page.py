"""The frame of every page: escaping, the palette, and a policy that allows no network."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from downslope import __version__
from downslope.plot import palette
from downslope.training.wording.text import number, printable

_FLAG = re.compile(r"`(downslope [a-z]+)`|(?<![\w-])(--[a-z][a-z1-]{,24})")
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'"


def render(template: str, *, scripts: Sequence[str] = (), **context: Any) -> str:
    """Fill a template. Only `scripts`, which `base.html` puts last, may run.

    They are inserted as they are, so a user's text belongs in a JSON block (`| tojson`) instead.
    """
    allowed = " ".join(f"'sha256-{_digest(script)}'" for script in scripts) or "'none'"
    policy = f"{_POLICY}; form-action 'none'; script-src {allowed}"
    return _environment().get_template(template).render(policy=policy, scripts=scripts, **context)


def _with_flags(text: str) -> Markup:
    """Text whose commands and flags are marked as code, so that no line breaks inside one."""
    return Markup(_FLAG.sub(r"<code>\1\2</code>", str(escape(printable(text)))))


def _digest(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("downslope.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"palette": palette, "version": __version__}
    environment.filters |= {"number": number, "printable": printable, "with_flags": _with_flags}
    return environment
