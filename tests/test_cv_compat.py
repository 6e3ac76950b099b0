"""cv2's habits that need no oracle."""

import pickle

import numpy as np
import pytest
from support import assert_same, noise

from interpkit import cv_compat


def test_one_channel_is_dropped():
    assert cv_compat.resize(noise((7, 9, 1)), (4, 3)).shape == (3, 4)


def test_area_faults_are_repeated():
    mixed = cv_compat.resize(np.uint8([[0, 0, 0, 80]]), (1, 3), interpolation=cv_compat.INTER_AREA)
    assert mixed.tolist() == [[0], [0], [0]]
    flat = np.full((2, 1201), 60000, np.uint16)
    assert cv_compat.resize(flat, (1200, 1), interpolation=cv_compat.INTER_AREA).min() < 60000


def test_flag_in_place_of_dst_warns():
    image = np.uint8([[0, 100]])
    with pytest.warns(UserWarning, match="interpolation=") as caught:
        result = cv_compat.resize(image, (4, 1), cv_compat.INTER_NEAREST)
    assert result.tolist() == [[0, 25, 75, 100]]
    assert caught[0].filename == __file__


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 1)])
@pytest.mark.parametrize("target", [{"dsize": (3, 2)}, {"dsize": None, "fx": 0.5, "fy": 0.5}])
def test_dst_is_filled_and_returned(shape, target):
    image, dst = noise((5, 6)), np.zeros(shape, np.uint8)
    assert cv_compat.resize(image, dst=dst, **target) is dst
    assert_same(dst.reshape(2, 3), cv_compat.resize(image, **target))


@pytest.mark.parametrize(
    "dst", [np.zeros((3, 2), "u1"), np.zeros((2, 3)), np.zeros((2, 3, 3), "u1")]
)
def test_wrong_dst_is_passed_over_with_a_warning(dst):
    image = noise((4, 6))
    with pytest.warns(UserWarning, match="returning a new array"):
        result = cv_compat.resize(image, (3, 2), dst)
    assert_same(result, cv_compat.resize(image, (3, 2)))
    assert not dst.any()


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32", "int64", "float16"])
@pytest.mark.parametrize("flag", range(7))
def test_types_and_channels_that_opencv_refuses(dtype, flag):
    result = cv_compat.resize(np.full((5, 7, 513), 100, dtype), (4, 3), interpolation=flag)
    assert_same(result, np.full((3, 4, 513), 100, dtype))


@pytest.mark.parametrize(
    ("src", "dsize", "message"),
    [
        (None, (3, 2), "src must be a NumPy array, not NoneType"),
        (np.ma.zeros((4, 4)), (3, 2), "mask would be lost"),
        (np.zeros((0, 4)), (3, 2), r"src is empty.*\(0, 4\)"),
        (np.zeros((2, 3, 4, 3)), (3, 2), "batches with interpkit.resize"),
        (np.zeros((4, 4), complex), (3, 2), "complex128"),
        (np.zeros((4, 4)), (3.5, 2), r"dsize takes whole numbers, not \(3.5, 2\)"),
        (np.zeros((4, 4)), (10**6, 10**7), r"dsize=\(1000000, 10000000\).*limit"),
    ],
)
def test_errors_name_the_cause(src, dsize, message):
    with pytest.raises(cv_compat.error, match=message) as caught:
        cv_compat.resize(src, dsize)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, cv_compat.error)
    assert str(copy) == str(caught.value)


def test_thread_count():
    default = cv_compat.getNumThreads()
    for given, expected in (5, 5), (0, 1), (-1, default):
        cv_compat.setNumThreads(given)
        assert cv_compat.getNumThreads() == expected
