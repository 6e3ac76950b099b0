"""Resize arrays exactly as OpenCV, torch, Pillow or ONNX does, several times faster."""

from interpkit import conventions
from interpkit._core import isa
from interpkit._resize import Resizer, resize

__all__ = ["Resizer", "conventions", "isa", "resize"]
__version__ = "0.1.0"
