"""`backward` is the transpose of the resize."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import RECIPES, channels, distance, label, noise, recipes, scales, sizes

import interpkit as ik


def assert_transposes(resizer, dtype, tolerance):
    x, g = noise(resizer.input_shape, dtype, 1) - 0.5, noise(resizer.output_shape, dtype, 2) - 0.5
    back = resizer.backward(g)
    assert (back.shape, back.dtype) == (x.shape, x.dtype)
    left, right = resizer(x) * g.astype(float), x * back.astype(float)
    assert abs(left.sum() - right.sum()) <= tolerance * np.sqrt(max(left.size, right.size))


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-13), ("f4", 1e-6), ("f2", 3e-3)])
@given(sizes, channels, recipes, sizes.map(lambda s: {"size": s}) | st.just({}), scales, scales)
def test_identity_on_images(isa, dtype, tolerance, shape, count, recipe, target, fy, fx):
    assume(target or min(shape[0] * fy, shape[1] * fx) >= 1)
    target = target or {"scale": (fy, fx)}
    assert_transposes(
        ik.Resizer((*shape, count), axes=(0, 1), **target, **recipe), dtype, tolerance
    )


@given(st.data(), recipes)
def test_identity_on_any_axes(data, recipe):
    shape = data.draw(st.lists(st.integers(1, 9), min_size=1, max_size=5))
    axes = data.draw(st.permutations(range(len(shape))))[: data.draw(st.integers(1, len(shape)))]
    size = [data.draw(st.integers(1, 12)) for _ in axes]
    assert_transposes(ik.Resizer(shape, size, axes=axes, **recipe), "f8", 1e-13)


@pytest.mark.parametrize("recipe", RECIPES, ids=label)
@pytest.mark.parametrize("target", [{"scale": (1.1, 1.5)}, {"size": (2, 17)}, {"size": (9, 2)}])
def test_the_matrices_are_transposes(recipe, target):
    resizer = ik.Resizer((4, 5), **target, **recipe)
    outputs = np.prod(resizer.output_shape)
    forward = [resizer(unit.reshape(4, 5)).ravel() for unit in np.eye(20)]
    back = [
        resizer.backward(unit.reshape(resizer.output_shape)).ravel() for unit in np.eye(outputs)
    ]
    assert distance(np.array(forward), np.array(back).T) < 1e-15


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("roi", [(0.2, -0.3, 0.9, 1.4), (0.9, 1.2, 0.1, -0.1), (2, 2, 3, 3)])
def test_crops_flips_and_extrapolation(isa, mode, roi):
    crop = ik.conventions.onnx(coordinate_transformation_mode="tf_crop_and_resize", roi=roi)
    for size in (5, 7), (40, 90):
        assert_transposes(ik.Resizer((23, 31, 2), size, method=mode, convention=crop), "f8", 1e-13)


def test_known_cases():
    grown = ik.Resizer((3, 3), scale=1.5, method="nearest")
    assert grown.backward(np.ones((4, 4))).shape == (3, 3)
    resizer = ik.Resizer(5, scale=1.7, method="nearest", convention="torch")
    assert resizer(np.arange(5)).tolist() == [0, 0, 1, 1, 2, 2, 3, 4]
    assert resizer.backward(np.ones(8)).tolist() == [2, 2, 2, 1, 1]
