"""Time `preprocess`, the command line and Zarr to Zarr. docs/speed.md gives the method."""

import argparse
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from harness import machine, race, record, time_process, verdict
from PIL import Image
from skimage import data

import interpkit as ik

SIDE = 224
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
ZARR_TO_ZARR = """
import sys, dask, dask.array as da, interpkit as ik
with dask.config.set(num_workers=int(sys.argv[3])):
    ik.resize(da.from_zarr(sys.argv[1]), scale=0.37, convention="pillow").to_zarr(sys.argv[2])
"""


def photographs(count: int, longest: tuple[int, int], seed: int) -> Iterator[np.ndarray]:
    """scikit-image's photographs at random sizes. One in four is upright."""
    rng = np.random.default_rng(seed)
    originals = [data.astronaut(), data.coffee(), data.chelsea(), data.rocket()]
    for i in range(count):
        long = int(rng.integers(*longest))
        size = int(long * rng.uniform(0.6, 0.85)), long
        yield ik.resize(originals[i % 4], size if rng.integers(4) else size[::-1], method="cubic")


def with_cv2(image: np.ndarray, planes: np.ndarray, crop: bool) -> None:
    if crop:
        height, width, top, left = ik.placement(
            image.shape, (SIDE, SIDE), fit="crop", short_side=256
        )
        small = cv2.resize(image, (width, height))[-top : SIDE - top, -left : SIDE - left]
    else:
        small = cv2.resize(image, (SIDE, SIDE))
    normalise(cv2.split(small), planes)


def with_pillow(image: Image.Image, planes: np.ndarray, crop: bool) -> None:
    if crop:
        height, width, top, left = ik.placement(
            image.size[::-1], (SIDE, SIDE), fit="crop", short_side=256
        )
        small = image.resize((width, height), Image.BILINEAR)
        small = small.crop((-left, -top, SIDE - left, SIDE - top))
    else:
        small = image.resize((SIDE, SIDE), Image.BILINEAR)
    normalise([np.asarray(band) for band in small.split()], planes)


def normalise(bands: Sequence[np.ndarray], planes: np.ndarray) -> None:
    """With no temporary arrays or divisions, and on contiguous planes while they are in cache."""
    for band, plane, scale, shift in zip(bands, planes, 1 / (255 * STD), MEAN / STD, strict=True):
        np.multiply(band, scale, out=plane)
        plane -= shift


def loop(one, images: list, crop: bool, pool: ThreadPoolExecutor, threads: int) -> np.ndarray:
    batch = np.empty((len(images), 3, SIDE, SIDE), np.float32)

    def part(numbers: np.ndarray) -> None:
        for i in numbers:
            one(images[i], batch[i], crop)

    list(pool.map(part, np.array_split(np.arange(len(images)), threads)))
    return batch


def blob(images: list[np.ndarray], threads: int) -> np.ndarray:
    settings = cv2.dnn.Image2BlobParams()
    settings.size = SIDE, SIDE
    settings.mean, settings.scalefactor = (255 * MEAN).tolist(), (1 / (255 * STD)).tolist()
    cv2.setNumThreads(threads)
    batch = cv2.dnn.blobFromImagesWithParams(images, settings)
    cv2.setNumThreads(1)
    return batch


def floor(images: list[np.ndarray], pool: ThreadPoolExecutor, threads: int) -> np.ndarray:
    """Read every source and fill a new batch."""
    return loop(lambda image, planes, _: planes.fill(image.max()), images, False, pool, threads)


def time_preprocess(options: argparse.Namespace, threads: int) -> None:
    images = list(photographs(256, (400, 641), options.seed))
    opened = [Image.fromarray(image) for image in images]
    ours = partial(ik.preprocess, images, (SIDE, SIDE), mean=MEAN, std=STD, threads=threads)
    cropped = partial(ours, fit="crop", short_side=256)
    cv2.setNumThreads(1)  # the loops share out whole images, which is faster
    with ThreadPoolExecutor(threads) as pool:
        each = partial(loop, pool=pool, threads=threads)
        cases = [
            ("stretch, cv2 and NumPy", ours, partial(each, with_cv2, images, False), 3),
            ("crop, cv2 and NumPy", cropped, partial(each, with_cv2, images, True), 3),
            ("stretch, blobFromImages", ours, partial(blob, images, threads), 6),
            (
                "stretch, Pillow and NumPy",
                partial(ours, convention="pillow"),
                partial(each, with_pillow, opened, False),
                5,
            ),
            (
                "crop, Pillow and NumPy",
                partial(cropped, convention="pillow"),
                partial(each, with_pillow, opened, True),
                5,
            ),
        ]
        for name, mine, theirs, target in cases:
            if np.abs(mine() - theirs()).max() > 1e-5:
                raise SystemExit(f"{name}: the results differ")
            a, b, c = race([mine, theirs, partial(floor, images, pool, threads)], options.rounds)
            print(
                f"{name:26} ours {a * 1e3:5.1f} ms, theirs {b * 1e3:5.1f}, floor {c * 1e3:4.1f}: "
                f"{verdict(b / a, target)}",
                flush=True,
            )
            if threads == 1 and name.startswith("stretch"):
                record("preprocess", name.partition(", ")[2], b / a)


def time_command(options: argparse.Namespace, threads: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in"), Path(folder, "out")
        source.mkdir()
        target.mkdir()
        rng = np.random.default_rng(options.seed)
        for i, image in enumerate(photographs(48, (2000, 4001), options.seed)):
            grain = rng.integers(0, 8, (*image.shape[:2], 1), np.uint8)  # or they compress too well
            Image.fromarray(np.minimum(image, 248) + grain).save(source / f"{i}.jpg", quality=90)
        # The peers get one process per thread, which suits them better than their own threads.
        python, inputs, out = (shlex.quote(str(path)) for path in (sys.executable, source, target))
        each = f"ls {inputs}/*.jpg | xargs -P {threads} -n {-(-48 // threads)}"
        commands = {
            "interpkit": f"{python} -m interpkit resize {inputs} -o {out} "
            f"--width 800 --method lanczos --quality 90 --jobs {threads}",
            "mogrify": f"{each} mogrify -path {out} -filter Lanczos -resize 800x -quality 90",
            "vipsthumbnail": f"{each} vipsthumbnail --size 800x -o {out}/%s.jpg[Q=90]",
        }
        times: dict[str, list[tuple[float, float, int]]] = {name: [] for name in commands}
        for _ in range(2):
            for name, command in commands.items():
                one = {"MAGICK_THREAD_LIMIT": "1", "VIPS_CONCURRENCY": "1"}
                times[name].append(time_process(["sh", "-c", command], **one))
                results = list(target.iterdir())
                if [Image.open(path).width for path in results] != [800] * 48:
                    raise SystemExit(f"{name}: wrong results")
                for path in results:
                    path.unlink()
        for name, samples in times.items():
            seconds, cpu, _ = min(samples)
            ratio = seconds / min(times["interpkit"])[0]
            print(f"{name:14} {seconds:5.2f} s, CPU {cpu:5.2f} s, {ratio:.2f}x ours", flush=True)
            if threads == 1 and name != "interpkit":
                record("JPEG folder", name, ratio)


def time_zarr(options: argparse.Namespace, threads: int) -> None:
    import zarr

    tile = ik.resize(data.camera(), (2000, 2000), method="cubic")
    for side in 10_000, 20_000, 40_000:
        with tempfile.TemporaryDirectory() as folder:
            paths = Path(folder, "in.zarr"), Path(folder, "out.zarr")
            source = zarr.create_array(paths[0], shape=(side, side), chunks=tile.shape, dtype="u1")
            for y in range(0, side, 2000):
                source[y : y + 2000] = np.tile(tile, (1, side // 2000))
            seconds, cpu, peak = time_process([sys.executable, "-c", ZARR_TO_ZARR, *paths, threads])
            corner = ik.resize(source[:5000, :5000], scale=0.37, convention="pillow")[:1800, :1800]
            if not np.array_equal(zarr.open_array(paths[1])[:1800, :1800], corner):
                raise SystemExit("Zarr: wrong result")
        print(
            f"{side} squared: {seconds:5.1f} s, CPU {cpu:5.1f} s, "
            f"{seconds / side**2 * 1e9:.1f} ns a pixel, peak {peak / 1e9:.2f} GB (limit 2)",
            flush=True,
        )


def main() -> None:
    suites = {"preprocess": time_preprocess, "command": time_command, "zarr": time_zarr}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=suites, nargs="+", default=list(suites))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seed", type=int, default=0, help="draws the sizes")
    parser.add_argument("--rounds", type=int, default=7, help="samples of each preprocess runner")
    options = parser.parse_args()
    print(machine())
    for suite in options.suite:
        for threads in options.threads:
            print(f"\n{suite}, {threads} thread(s)")
            suites[suite](options, threads)


if __name__ == "__main__":
    main()
