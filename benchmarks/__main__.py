"""Run the races whose names contain any of the given words, and print a Markdown table."""

import argparse
import os
import pkgutil
import sys
import warnings
from importlib import import_module
from pathlib import Path

# They hold BLAS to an older processor's kernels, which would slow the peers most.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)


def main():
    from benchmarks.race import HEADER, RACES, Unavailable, timed

    homes = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if not module.name.startswith("_"):
            import_module(f"benchmarks.{module.name}")
            homes = dict.fromkeys(RACES, f"{module.name}.py") | homes
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "words", nargs="*", help="parts of race names, or files such as descent.py; all by default"
    )
    parser.add_argument("--list", action="store_true", help="name the races and run none")
    arguments = parser.parse_args()
    words = arguments.words or [""]
    chosen = [name for name in RACES if homes[name] in words or any(w in name for w in words)]
    if arguments.list or not chosen:
        print("\n".join(chosen or RACES))
        return
    warnings.simplefilter("ignore")
    print(HEADER, flush=True)
    for name in chosen:
        try:
            seconds, outcome = timed(RACES[name])
            print(f"  raced for {seconds:.0f} s", file=sys.stderr)
            print(outcome.row(name), flush=True)
        except Unavailable as reason:
            print(f"{name}: not run: {reason}", file=sys.stderr)


if __name__ == "__main__":
    main()
