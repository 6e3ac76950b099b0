"""Splitting, combining, and resizing with no network."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from roles import UNIT
from support import (
    FLOATS,
    INTEGERS,
    assert_same,
    distance,
    noise,
    recipes,
    run_python,
    seeds,
    sizes,
)

import interpkit as ik
from interpkit import secure


def resized(image, *args, range=None, **options):
    halves = secure.split(image, range=range)
    return secure.combine(*(secure.resize(half, *args, **options) for half in halves))


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS, "bool", ">i2"])
@pytest.mark.parametrize("shape", [(), (1,), (5, 3, 2)])
def test_round_trip(dtype, shape):
    x = np.asarray(noise(shape or 1, "int8").reshape(shape) / 4).T
    x = np.asarray(x if np.dtype(dtype).kind != "u" else abs(x)).astype(dtype)
    a, b = secure.split(x)
    assert (a.shape, a.dtype.name) == (x.shape, x.dtype.name)
    assert_same(secure.combine(b, a), x.astype(x.dtype.name))


def test_the_ends_of_a_declared_range():
    x = np.array([-(2**61), 2**61 + 1])
    assert_same(secure.combine(*secure.split(x, range=(-(2**61), 2**61 + 1))), x)
    tenth = np.float32([0.1, -0.1])
    assert distance(secure.combine(*secure.split(tenth, range=(-0.1, 0.1))), tenth) <= 2**-21


def test_each_share_of_a_flat_image_is_uniform_and_new():
    shares = [*secure.split(np.zeros((64, 64), np.uint8)), secure.split(np.zeros((64, 64)))[0]]
    shares.append(ik.resize(shares[0], (64, 64), method="nearest"))
    for share in shares:
        bits = share.words.reshape(-1, 1) >> np.arange(share.bits, dtype=share.words.dtype) & 1
        assert abs(bits.mean(0) - 0.5).max() < 0.06  # over 7 deviations
    assert not np.intersect1d(shares[0].words, shares[2].words).size


@given(sizes, sizes, st.sampled_from(ik.conventions.opencv().methods), seeds)
def test_uint8_is_within_a_level(old, new, method, seed):
    image, options = noise((*old, 3), seed=seed), {"method": method, "axes": (0, 1)}
    result = resized(image, new, **options)
    assert result.dtype == np.uint8
    most = 0 if "nearest" in method else 1
    assert distance(result, ik.resize(image, new, **options)) <= most


@given(sizes, sizes, recipes, seeds)
def test_floats_in_every_convention(old, new, recipe, seed):
    image = noise(old, "float32", seed)
    assert (
        distance(resized(image, new, range=(0, 1), **recipe), ik.resize(image, new, **recipe))
        < 3 * UNIT
    )


@pytest.mark.parametrize("dtype", ["uint16", "int16", "int8"])
def test_other_integers(dtype):
    image = noise((40, 30), dtype)
    assert (
        distance(
            resized(image, (17, 45), method="cubic"), ik.resize(image, (17, 45), method="cubic")
        )
        <= 1
    )


def test_fill_values_and_volumes():
    crop = ik.conventions.onnx(
        coordinate_transformation_mode="tf_crop_and_resize",
        roi=(-0.5, 0.2, 0.8, 1.4),
        extrapolation_value=77.0,
        mode="linear",
    )
    image = noise((9, 11))
    expected = ik.resize(image, (8, 8), convention=crop)
    assert (expected == 77).sum() > 20
    assert distance(resized(image, (8, 8), convention=crop), expected) <= 1
    volume, options = noise((9, 8, 7)), {"size": (5, 11, 4), "axes": (0, 1, 2)}
    assert distance(resized(volume, **options), ik.resize(volume, **options)) <= 1


def test_rounding_is_unbiased_and_hides_the_sums():
    image = np.tile(np.uint8([10, 11]), (100, 100))
    halves = [ik.resize(half, (100, 100)) for half in secure.split(image)]
    assert all(half.words.itemsize == 2 and half.key is half.seed is None for half in halves)
    assert abs(secure.combine(*halves).mean() - 10.5) < 0.04


def test_what_does_not_belong_together_is_refused():
    image = noise((8, 8))
    (a, b), (_, other) = secure.split(image), secure.split(image)
    small = ik.resize(a, (4, 4))
    for pair in (a, other), (small, b), (small, ik.resize(b, (4, 4), method="cubic")):
        with pytest.raises(ValueError, match="different splits, resizes or jobs"):
            secure.combine(*pair)
    with pytest.raises(ValueError, match="both shares are party a's"):
        secure.combine(a, a)
    with pytest.raises(ValueError, match="only be saved and combined"):
        ik.resize(small, (2, 2))
    with pytest.raises(ValueError, match="resize inside the job"):
        secure.run(lambda x: x, {"x": small}, {"x": ik.resize(b, (4, 4))}, reveal_to="a")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: secure.split([1.0, np.nan]), secure.RangeError, "NaN or infinity"),
        (lambda: secure.split([np.inf]), secure.RangeError, "NaN or infinity"),
        (lambda: secure.split([5000.0]), secure.RangeError, "range="),
        (lambda: secure.split([3], range=(0, 2)), secure.RangeError, "0 to 2"),
        (lambda: secure.split([1], range=(2, 0)), ValueError, "low, high"),
        (lambda: secure.split([1.0], range=(0, 1e20)), ValueError, "past the limit"),
        (lambda: secure.split([]), ValueError, "empty"),
        (lambda: secure.split([1j]), TypeError, "complex"),
        (lambda: secure.split(np.ma.array([1])), TypeError, "mask"),
        (lambda: np.asarray(secure.split([1])[0]), TypeError, "combine"),
        (lambda: resized(np.ones((4, 4, 4), "uint8"), (2, 2), alpha=True), ValueError, "alpha"),
        (lambda: resized(np.ones((4, 4)), (2, 2), out=np.ones((2, 2))), TypeError, "out"),
        (lambda: resized(np.ones((7, 7)), (3, 3), range=(0, 1e12)), ValueError, "overflow"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['cryptography'] = None; import interpkit.secure"
    assert 'pip install ".[secure]"' in run_python(code).stderr


def test_shares_import_no_networking_and_the_rest_comes_when_named():
    code = """
import sys
from interpkit import secure
secure.combine(*secure.split([1]))
print({"ssl", "cryptography.x509", "interpkit.secure.nn"} & sys.modules.keys())
print(secure.serving.BusyError.__name__, hasattr(secure, "ran"))
print(all(getattr(secure, name) and name in dir(secure) for name in secure.__all__))
"""
    assert run_python(code).stdout.split() == ["set()", "BusyError", "False", "True"]
