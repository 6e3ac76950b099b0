"""Resize a photograph as OpenCV does, compare bytes and times, then do it in private."""

import timeit
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from skimage import data

import interpkit as ik
from interpkit import cv_compat, secure

FLAGS = ("NEAREST", "LINEAR", "CUBIC", "AREA", "LANCZOS4")
SIZES = ((224, 224), (1000, 667))
PICTURE = Path("build/demo.png")
PRIVATE_PICTURE = Path("build/demo-private.png")


def microseconds(run: partial) -> float:
    return min(timeit.repeat(run, number=10, repeat=15)) * 1e5


def in_private(photo: np.ndarray) -> None:
    """Two servers would each hold one share, and resize it without seeing the photograph."""
    shares = secure.split(photo)
    result = secure.combine(*(ik.resize(share, scale=0.6, method="area") for share in shares))
    error = np.abs(result.astype(int) - ik.resize(photo, scale=0.6, method="area")).max()
    noise = [share.words.astype(np.uint8) for share in shares]
    panels = {
        "original": photo,
        "share a": noise[0],
        "share b": noise[1],
        "resized on shares": result,
    }
    height, width = photo.shape[0] + 50, photo.shape[1] + 10
    canvas = np.full((2 * height, 2 * width, 3), 255, np.uint8)
    for (title, panel), (row, column) in zip(
        panels.items(), [(0, 0), (1, 0), (1, 1), (0, 1)], strict=True
    ):
        top, left = row * height + 45, column * width + 5
        canvas[top : top + len(panel), left : left + panel.shape[1]] = panel
        cv2.putText(canvas, title, (left, top - 12), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (0, 0, 0), 2)
    cv2.imwrite(str(PRIVATE_PICTURE), canvas[..., ::-1])
    print(
        f"Resized on secret shares, to within {error} level of the plain result: {PRIVATE_PICTURE}"
    )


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
    in_private(photo)


if __name__ == "__main__":
    main()
