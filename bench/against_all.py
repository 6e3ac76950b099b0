"""The sweep: every case of sweep_cases.py beside its fastest peer and the memory floor."""

import time
from argparse import Namespace
from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from harness import geometric_mean, memory_floor, race
from sweep_cases import all_cases


@dataclass
class Timing:
    name: str
    first: float  # of our calls, which makes the plan
    ours: float
    theirs: float  # NaN with no peer
    floor: float

    def __str__(self) -> str:
        times = (f"{t * 1e6:9.1f}" for t in (self.first, self.ours, self.theirs, self.floor))
        return f"{self.name:74} {' '.join(times)} {self.theirs / self.ours:7.2f}x"


def as_array(result: object) -> np.ndarray:
    result = result[0] if isinstance(result, (tuple, list)) else result
    return np.asarray(result.double() if isinstance(result, torch.Tensor) else result)


def check(name: str, ours: np.ndarray, theirs: np.ndarray) -> None:
    """The tests hold the exact bounds. This only shows that both do the same job."""
    error = np.abs(ours.ravel()[::7].astype(float) - theirs.ravel()[::7])
    if ours.size != theirs.size or np.median(error) > 0.02 * np.abs(theirs).max():
        raise SystemExit(f"{name}: not the peer's result")


def run(options: Namespace, threads: int) -> None:
    cv2.setNumThreads(threads)
    torch.set_num_threads(threads)
    print(f"\nSweep, {threads} thread(s)")
    print(f"{'microseconds':74}", *(f"{h:>9}" for h in ("first", "ours", "peer", "floor")))
    groups = defaultdict(list)
    for name, make in all_cases(threads):
        if not options.only.search(name):
            continue
        case = make()
        start = time.perf_counter()
        result = case.ours()
        first = time.perf_counter() - start
        if case.peers:
            check(name, as_array(result), as_array(case.peers[0]()))
        result = result[0] if isinstance(result, tuple) else result
        source, target = (np.ones(x.nbytes, np.uint8) for x in (case.source, result))
        runners = [case.ours, memory_floor(source, case.share, target), *case.peers]
        ours, floor, *peers = race(runners, options.rounds)
        timing = Timing(name, first, ours, min(peers, default=np.nan), floor)
        groups[name.partition(":")[0]].append(timing)
        print(timing, flush=True)
    print()
    for group, timings in groups.items():
        ratios = [t.theirs / t.ours for t in timings if t.theirs > 0] or [np.nan]
        print(
            f"{group:9} {len(timings):4} cases: mean {geometric_mean(ratios):5.1f}x, "
            f"worst {min(ratios):.2f}x, {sum(ratio < 1 for ratio in ratios)} slower"
        )
    slower = [t for timings in groups.values() for t in timings if t.theirs < t.ours]
    print("\nSlower than a peer", *sorted(slower, key=lambda t: t.theirs / t.ours), sep="\n")
