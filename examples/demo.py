"""Resize a photograph with interpkit and with OpenCV, then compare bytes and times."""

import timeit
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from skimage import data

import interpkit as ik
from interpkit import cv_compat

FLAGS = ("NEAREST", "LINEAR", "CUBIC", "AREA", "LANCZOS4")
SIZES = ((224, 224), (1000, 667))
PICTURE = Path("build/demo.png")


def microseconds(run: partial) -> float:
    return min(timeit.repeat(run, number=10, repeat=15)) * 1e5


def main() -> None:
    photo = data.coffee()  # by Rachel Michetti, CC0
    cv2.setNumThreads(1)
    cv_compat.setNumThreads(1)
    print(f"A {photo.shape[1]}x{photo.shape[0]} photograph, one thread, {ik.isa()} kernels")
    print(f"OpenCV {cv2.__version__}: bytes without IPP, the better time of with and without\n")
    print(f"{'':22}{'bytes':>10}{'interpkit':>12}{'OpenCV':>12}")
    for size in SIZES:
        for name in FLAGS:
            flag = getattr(cv2, f"INTER_{name}")
            ours = partial(cv_compat.resize, photo, size, interpolation=flag)
            theirs = partial(cv2.resize, photo, size, interpolation=flag)
            times = []
            for ipp in True, False:
                cv2.ipp.setUseIPP(ipp)
                times.append(microseconds(theirs))
            differing = np.count_nonzero(ours() != theirs())
            mine = microseconds(ours)
            print(
                f"{name.lower():9}to {size[0]:4}x{size[1]:<5}"
                f"{f'{differing} differ' if differing else 'equal':>10}"
                f"{mine:9.0f} us{min(times):9.0f} us{min(times) / mine:7.1f}x"
            )

    larger = ik.resize(photo, scale=1.5, method="cubic")
    canvas = np.full((len(larger), photo.shape[1] + 10 + larger.shape[1], 3), 255, np.uint8)
    canvas[: len(photo), : photo.shape[1]] = photo
    canvas[:, -larger.shape[1] :] = larger
    PICTURE.parent.mkdir(exist_ok=True)
    cv2.imwrite(str(PICTURE), canvas[..., ::-1])
    print(f"\nThe photograph and its enlargement are in {PICTURE}")


if __name__ == "__main__":
    main()
