"""Each library's way to resize, by name: ``opencv``, ``torch``, ``pillow`` and ``onnx``."""

from interpkit.conventions._base import Convention
from interpkit.conventions._opencv import opencv

__all__ = ["Convention", "opencv"]
