"""The file formats, and what each can hold."""

from dataclasses import dataclass
from pathlib import Path

SHARE_SUFFIX, SHARE_MAGIC = ".share", b"interpkit share\n"


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    dtypes: tuple[str, ...] = ("uint8",)
    holds: tuple[str, ...] = ()


ALPHA, CMYK, FRAMES, BANDS = "transparency", "CMYK", "several frames or pages", "so many channels"
PROFILE, TIMING = "a colour profile", "the timing of frames"

JPEG = Format("JPEG", (".jpg", ".jpeg", ".jpe", ".jfif"), holds=(CMYK, PROFILE))
PNG = Format("PNG", (".png",), ("uint8", "uint16"), (ALPHA, PROFILE))
WEBP = Format("WebP", (".webp",), holds=(ALPHA, FRAMES, PROFILE, TIMING))
TIFF = Format(
    "TIFF",
    (".tif", ".tiff"),
    ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32"),
    (ALPHA, CMYK, FRAMES, BANDS, PROFILE),
)
GIF = Format("GIF", (".gif",), holds=(ALPHA, FRAMES, TIMING))
BMP = Format("BMP", (".bmp",))
NPY = Format(".npy", (".npy",))  # any array

FORMATS = (JPEG, PNG, WEBP, TIFF, GIF, BMP, NPY)
BY_SUFFIX = {suffix: kind for kind in FORMATS for suffix in kind.suffixes}


def format_of(path: Path) -> Format | None:
    return BY_SUFFIX.get(path.suffix.lower())


def first_bytes(path: Path) -> bytes:
    """Enough of a file to tell its format."""
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        raise ValueError("it is not a plain file")
    with path.open("rb") as file:
        return file.read(len(SHARE_MAGIC))


def is_share(path: Path) -> bool:
    return first_bytes(path) == SHARE_MAGIC or path.suffix.lower() == SHARE_SUFFIX


def output_format(path: Path) -> Format:
    kind = format_of(path)
    if kind is None:
        raise ValueError(
            f"the suffix of {path} names no format; "
            f"use {', '.join(kind.suffixes[0] for kind in FORMATS)}"
        )
    return kind
