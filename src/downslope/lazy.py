"""Names that a package imports on first use, so that `downslope --help` loads no numerics."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_names(package: str, homes: dict[str, tuple[str, ...]]) -> Callable[[str], Any]:
    """A module `__getattr__` that finds these submodules of `package`, and the names in them."""

    def find(name: str) -> Any:
        if name in homes:
            return import_module(f"{package}.{name}")
        for home, names in homes.items():
            if name in names:
                value = getattr(import_module(f"{package}.{home}"), name)
                setattr(sys.modules[package], name, value)
                return value
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
