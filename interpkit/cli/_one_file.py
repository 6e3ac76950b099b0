"""Resizes one image, array or share file."""

from argparse import Namespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from interpkit._extras import needs_extra
from interpkit._files import atomic_write
from interpkit._pieces import Pieces
from interpkit._placement import Canvas, Placement, looks_channels_first, scaled
from interpkit._preprocess import checked_fill
from interpkit._resize import Resizer, resize
from interpkit.cli._formats import ALPHA, format_of, output_format
from interpkit.cli._paths import Job
from interpkit.cli._pictures import PALETTE_LOST, check_pixels, read_picture, write_picture
from interpkit.cli.shares import is_share

Axes = tuple[int, int]


def resize_file(job: Job, arguments: Namespace, threads: int) -> list[str]:
    """Return what was lost on the way."""
    options = arguments.filter | {"threads": threads}
    if is_share(job.source):
        _resize_share(job, arguments, options)
        return []
    output_format(job.target)
    picture = read_picture(job.source, arguments.max_pixels, arguments.salvage)
    axes = picture.axes or _array_axes(picture.pixels.shape, arguments)
    options |= {"alpha": ALPHA in picture.traits and not arguments.no_alpha}
    picture.pixels = _fitted(picture.pixels, axes, arguments, options)
    if picture.had_palette and arguments.method.startswith("nearest"):
        picture.losses.append(PALETTE_LOST)
    job.target.parent.mkdir(parents=True, exist_ok=True)
    return write_picture(picture, job.target, arguments.quality, job.replaces)


def _array_axes(shape: tuple[int, ...], arguments: Namespace) -> Axes:
    ndim = len(shape)
    if ndim < 2 or 0 in shape:
        raise ValueError(f"an array of shape {shape} has no height and width to resize")
    if arguments.axes is None:
        if ndim > 3 or (ndim == 3 and looks_channels_first(shape)):
            raise ValueError(f"name the height and width axes of its shape, {shape}, with --axes")
        return 0, 1
    y, x = arguments.axes
    if not -ndim <= min(y, x) <= max(y, x) < ndim or y % ndim == x % ndim:
        raise ValueError(f"--axes {y} {x} are not two axes of its shape, {shape}")
    return y % ndim, x % ndim


def _place(shape: tuple[int, ...], axes: Axes, arguments: Namespace) -> Placement:
    old_height, old_width = shape[axes[0]], shape[axes[1]]
    height, width = arguments.height, arguments.width
    if not (height and width):
        zoom = height / old_height if height else width / old_width
        return Placement(height or scaled(old_height, zoom), width or scaled(old_width, zoom), 0, 0)
    fit = "letterbox" if arguments.fit == "inside" else arguments.fit or "stretch"
    return Canvas((height, width), fit, None).place(old_height, old_width)


def _geometry(shape: tuple[int, ...], axes: Axes, arguments: Namespace) -> dict[str, Any]:
    """The arguments of `resize` that give the size, before any crop or padding."""
    if arguments.scale:
        return {"axes": axes, "scale": arguments.scale}
    return {"axes": axes, "size": _place(shape, axes, arguments)[:2]}


def _changes_canvas(arguments: Namespace) -> bool:
    return arguments.fit not in (None, "stretch", "inside")


def _fitted(
    pixels: NDArray[Any], axes: Axes, arguments: Namespace, options: dict[str, Any]
) -> NDArray[Any]:
    resizer = Resizer(pixels.shape, **_geometry(pixels.shape, axes, arguments), **options)
    if not _changes_canvas(arguments):
        check_pixels(resizer.output_shape, arguments.max_pixels, "the result")
        return resizer(pixels)
    shape, where = list(resizer.output_shape), _place(pixels.shape, axes, arguments)
    box, shown = [(0, side) for side in shape], [slice(None)] * len(shape)
    for dim, side, start in zip(axes, (arguments.height, arguments.width), where[2:], strict=True):
        box[dim] = low, high = max(-start, 0), min(shape[dim], side - start)
        shape[dim], shown[dim] = side, slice(start + low, start + high)
    check_pixels(shape, arguments.max_pixels, "the result")
    channels = 1 if len(shape) - 1 in axes else shape[-1]
    fill = arguments.fill or [0]
    checked_fill(fill, pixels.dtype, channels)
    canvas, pieces = np.full(shape, fill, pixels.dtype), Pieces(resizer._resize, pixels.dtype)
    window = pixels[tuple(slice(*span) for span in pieces.window(box))]
    canvas[tuple(shown)] = pieces(window, box, options["threads"])
    return canvas


def _resize_share(job: Job, arguments: Namespace, options: dict[str, Any]) -> None:
    with needs_extra("secure", "a share file"):
        from interpkit.secure.shares import Share

    if _changes_canvas(arguments):
        raise ValueError(f"a share can be resized, but not with --fit {arguments.fit}")
    if format_of(job.target):
        raise ValueError(f"a share is noise, not an image; name {job.target} with .share")
    share = Share.load(job.source)
    axes = _array_axes(share.shape, arguments)
    options = options | _geometry(share.shape, axes, arguments)
    # A seed of a few bytes can stand for any number of pixels.
    check_pixels(share.shape, arguments.max_pixels)
    check_pixels(Resizer(share.shape, **options).output_shape, arguments.max_pixels, "the result")
    resized: Any = resize(share, **options)  # type: ignore[arg-type]
    job.target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(job.target, private=True, overwrite=job.replaces) as file:
        file.write(resized.to_bytes())
