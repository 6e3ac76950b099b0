"""A drop-in for ``cv2.resize``, to use beside ``cv2``.

>>> import numpy as np
>>> from interpkit import cv_compat
>>> cv_compat.resize(np.uint8([[0, 100]]), (4, 1))
array([[  0,  25,  75, 100]], dtype=uint8)
"""

from interpkit.cv_compat._error import error
from interpkit.cv_compat._resize import getNumThreads, resize, setNumThreads

INTER_NEAREST = 0
INTER_LINEAR = 1
INTER_CUBIC = 2
INTER_AREA = 3
INTER_LANCZOS4 = 4
INTER_LINEAR_EXACT = 5
INTER_NEAREST_EXACT = 6

__all__ = [
    "INTER_AREA",
    "INTER_CUBIC",
    "INTER_LANCZOS4",
    "INTER_LINEAR",
    "INTER_LINEAR_EXACT",
    "INTER_NEAREST",
    "INTER_NEAREST_EXACT",
    "error",
    "getNumThreads",
    "resize",
    "setNumThreads",
]
