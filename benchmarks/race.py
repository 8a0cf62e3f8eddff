"""The method: same data, same run, all cores, the whole call, warm, best of several."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

OUR_GAP, PEER_GAP = 1e-7, 1e-6
TOLERANCES = tuple(10.0**-k for k in range(1, 13))
# A peer's fit is stopped once it cannot beat an earlier peer, or has taken both this many seconds
# and this many times as long as ours.
PATIENCE, HOPELESS = 3.0, 4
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
        if not self.peer_name:
            peer, ratio = f"none arrived within {duration(self.peer)}", f"over {ratio}"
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
    """`fit(tolerance)` returns a fitted model. A direct solver has the one tolerance None.

    `prepare` imports and compiles what the fit needs, off the clock.
    """

    name: str
    fit: Callable
    tolerances: tuple = TOLERANCES
    prepare: Callable = lambda: None


def to_optimum(ours, peers, objective, note=""):
    """Race to the least `objective(model)` that anyone reaches.

    We run at defaults. Each peer gets the loosest tolerance that brings it within `PEER_GAP`.
    """
    our_time, model = best_time(ours)
    our_value = objective(model)
    patience = max(PATIENCE, HOPELESS * our_time)
    fastest = patience, ""
    for peer in peers:
        try:
            peer.prepare()
        except ImportError as error:
            print(f"  {peer.name}: not installed ({error.name})", file=sys.stderr)
            continue
        # The allowance is for a first call, which is cold.
        limit = min(patience, 1.1 * fastest[0] + 0.2)
        attempts = list(in_child(_attempts, peer, objective, our_value, limit, fastest[0]))
        if any(gap < -OUR_GAP for _, gap, _ in attempts):
            raise AssertionError(f"{peer.name} found a lower objective than Downslope")
        fastest = min([fastest, *((t, peer.name) for t, gap, _ in attempts if gap <= PEER_GAP)])
        ending = "{:.3g} s, gap {:.0e}, tolerance {}".format(*attempts[-1]) if attempts else "none"
        print(f"  {peer.name}: last fit within {limit:.2g} s: {ending}", file=sys.stderr)
    return Outcome(our_time, *fastest, note)


def _attempts(peer, objective, least, limit, to_beat):
    """Yield (seconds, gap, tolerance), tightening until the peer arrives, then its best time."""
    for count, tolerance in enumerate(peer.tolerances):
        signal.setitimer(signal.ITIMER_REAL, limit)
        seconds, model = timed(partial(peer.fit, tolerance))
        signal.setitimer(signal.ITIMER_REAL, 0)
        gap = objective(model) / least - 1
        yield seconds, gap, tolerance
        # A short time may be mostly noise, and a first one mostly warming up.
        has_lost = count > 0 and seconds > 1.1 * to_beat + 0.05
        if gap <= PEER_GAP and not has_lost:
            yield best_again(partial(peer.fit, tolerance), seconds), gap, tolerance
        if gap <= PEER_GAP or has_lost or _ran_out(model):
            return


def _ran_out(model):
    """Whether it used all its iterations, so that a tighter tolerance would change nothing."""
    used, allowed = getattr(model, "n_iter_", None), getattr(model, "max_iter", None)
    return used is not None and allowed is not None and np.max(used) >= allowed


def best_again(call, seconds):
    """The best time of a call that has just taken `seconds`. A long one needs fewer repeats."""
    least_runs, times = 2 if seconds < 1 else 1, []
    while len(times) < least_runs or sum(times) < 0.2:
        times.append(timed(call)[0])
    return min(seconds, *times)


def in_child(generate, *arguments):
    """Run a generator in a forked process, which an alarm can end even in compiled code."""
    reader, writer = multiprocessing.Pipe(duplex=False)

    def send_all():
        for item in generate(*arguments):
            writer.send(item)

    child = multiprocessing.get_context("fork").Process(target=send_all)
    child.start()
    writer.close()
    with suppress(EOFError):
        while True:
            yield reader.recv()
    child.join()
