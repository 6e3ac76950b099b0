"""Image files for the tests of the command line."""

from pathlib import Path

import numpy as np
from support import noise, peer

Image = peer("PIL.Image")

RGB = noise((20, 40, 3))
PHOTO = Image.fromarray(RGB)


def opened(path):
    with Image.open(path) as image:
        image.load()
        return image


def pixels(path):
    return np.asarray(opened(path))


def pillows(image, size=(10, 5)):
    return np.asarray(image.resize(size, Image.BICUBIC))


def listing(folder):
    return sorted(str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file())


def save_all(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        PHOTO.save(name)
