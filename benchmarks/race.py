"""The method: same data, same run, all cores, the whole call, warm, best of several."""

import math
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

OUR_GAP, PEER_GAP = 1e-7, 1e-6
TOLERANCES = tuple(10.0**-k for k in range(1, 13))
HEADER = (
    "| Problem | Downslope | Fastest peer | Ratio | Note |\n"  #
    "|---|---|---|---|---|"
)

RACES: dict[str, Callable[[], "Outcome"]] = {}


class Unavailable(Exception):
    """A race cannot run here, for the reason given."""


def race(name):
    """Register a function that makes its data, runs one race and returns an `Outcome`."""

    def register(function):
        RACES[name] = function
        return function

    return register


def real_data(name):
    path = Path(os.environ.get("DOWNSLOPE_TEST_DATA", "")) / name
    if not path.exists():
        raise Unavailable(f"set DOWNSLOPE_TEST_DATA to the folder that holds {name}")
    return path


@dataclass
class Outcome:
    ours: float
    peer: float
    peer_name: str
    note: str = ""

    def row(self, name):
        peer = f"{duration(self.peer)}, {self.peer_name}"
        ratio = f"{self.peer / self.ours:.1f}×"
        return f"| {name} | {duration(self.ours)} | {peer} | {ratio} | {self.note} |"


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def best_time(call, least_runs=3, least_seconds=0.5):
    """The shortest of several calls after a first that warms up, and the last call's result."""
    call()
    # Another library's idle threads spin for a while before they sleep.
    time.sleep(0.3)
    times = []
    while len(times) < least_runs or sum(times) < least_seconds:
        seconds, result = timed(call)
        times.append(seconds)
    return min(times), result


@dataclass
class Peer:
    """`fit(tolerance)` returns a fitted model. A direct solver has the one tolerance None."""

    name: str
    fit: Callable
    tolerances: tuple = TOLERANCES


def to_optimum(ours, peers, objective, note=""):
    """Race to the least `objective(model)` that anyone reaches.

    We run at defaults. Each peer gets the loosest tolerance that brings it within `PEER_GAP`.
    """
    our_time, model = best_time(ours)
    our_value = least = objective(model)
    finishers = []
    for peer in peers:
        to_beat = min((seconds for seconds, _, _ in finishers), default=math.inf)
        try:
            entry = _enter(peer, objective, least, to_beat)
        except ImportError as error:
            print(f"  {peer.name}: not installed ({error.name})", file=sys.stderr)
            continue
        if entry is not None:
            finishers.append(entry)
            least = min(least, entry[2])
    gap = (our_value - least) / least
    if gap > OUR_GAP:
        raise AssertionError(f"Downslope ended {gap:.1e} above a peer")
    if not finishers:
        raise Unavailable(f"no peer came within {PEER_GAP}; Downslope took {duration(our_time)}")
    peer_time, peer_name, _ = min(finishers)
    return Outcome(our_time, peer_time, peer_name, note)


def _enter(peer, objective, least, to_beat):
    """(seconds, name, value) at the peer's loosest good tolerance; None if it cannot win."""
    for attempt, tolerance in enumerate(peer.tolerances):

        def fit(tolerance=tolerance):
            return peer.fit(tolerance)

        seconds, model = timed(fit)
        if attempt == 0 and seconds > 1.5 * to_beat:
            # The first call may have been importing or compiling.
            seconds, model = timed(fit)
        value = objective(model)
        gap = (value - least) / least
        if seconds > 1.5 * to_beat or seconds > 60:
            break
        if gap <= PEER_GAP:
            seconds = seconds if seconds > 20 else min(seconds, best_time(fit, 2)[0])
            print(f"  {peer.name}: {duration(seconds)} at tolerance {tolerance}", file=sys.stderr)
            return seconds, peer.name, value
    print(f"  {peer.name}: out at gap {gap:.0e} after {duration(seconds)}", file=sys.stderr)
    return (seconds, peer.name, value) if gap <= PEER_GAP else None
