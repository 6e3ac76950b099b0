"""Check parity with each peer, then time it beside us. docs/speed.md gives the method."""

import argparse
import os
import re
from importlib import import_module
from pathlib import Path

from harness import machine, record

SUITES = ("opencv", "pillow", "torch", "onnx")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=SUITES, nargs="+", default=SUITES)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seed", type=int, default=0, help="draws the odd sizes and the pixels")
    parser.add_argument("--rounds", type=int, default=5, help="samples of each runner")
    parser.add_argument("--only", type=re.compile, default="", help="a pattern for case names")
    parser.add_argument("--out", action="store_true", help="reuse the output array")
    parser.add_argument(
        "--pillow-simd",
        type=Path,
        default=Path(__file__).parents[1] / "build" / "pillow-simd",
        help="the folder that it is installed in",
    )
    options = parser.parse_args()
    print(machine())
    # kornia-rs reads its thread count once, so it runs with the smallest alone.
    os.environ["RAYON_NUM_THREADS"] = str(min(options.threads))
    for suite in options.suite:
        for threads in options.threads:
            os.environ["OMP_NUM_THREADS"] = str(threads)
            means = import_module(f"against_{suite}").run(options, threads)
            if threads == 1 and not (options.only.pattern or options.out):
                for (work, peer), ratio in means.items():
                    record(work, peer, ratio)


if __name__ == "__main__":
    main()
