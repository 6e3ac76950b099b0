import numpy as np
import pytest
from support import RECIPES, assert_same, distance, label, noise

import interpkit as ik


def test_hidden_colour_does_not_bleed():
    image = np.uint8([[[200, 0, 0, 255], [0, 0, 200, 0]]])
    assert ik.resize(image, (1, 1), alpha=True).tolist() == [[[200, 0, 0, 128]]]
    assert ik.resize(image, (1, 1)).tolist() == [[[100, 0, 100, 128]]]


@pytest.mark.parametrize("recipe", RECIPES, ids=label)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_hidden_colour_never_matters(recipe, dtype):
    image = noise((20, 30, 4), dtype)
    image[5:12, 8:20, 3] = 0
    other = image.copy()
    other[5:12, 8:20, :3] = 1
    a, b = (ik.resize(x, (13, 41), alpha=True, **recipe) for x in (image, other))
    visible = a[..., 3] > 0
    assert visible.mean() > 0.7
    assert_same(a[visible], b[visible])


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32", "float64"])
@pytest.mark.parametrize("count", [2, 4, 20])
@pytest.mark.parametrize("size", [(13, 41), (20, 9), (31, 30)])
def test_it_is_premultiply_resize_divide(isa, dtype, count, size):
    image = (noise((20, 30, count), "float64") * 200 + 20).astype(dtype)
    weighted = image.astype(float)
    weighted[..., :-1] *= weighted[..., -1:]
    expected = ik.resize(weighted, size)
    expected[..., :-1] /= expected[..., -1:]
    limit = 1e-3 + 0.5 * (np.dtype(dtype).kind != "f")
    assert distance(ik.resize(image, size, alpha=True), expected) <= limit


@pytest.mark.parametrize("convention", ["opencv", "pillow", "torch"])
def test_channels_may_come_first(convention):
    batch = noise((2, 9, 11, 4))
    options = {"alpha": True, "convention": convention}
    expected = ik.resize(batch, (5, 17), axes=(1, 2), **options)
    result = ik.resize(np.moveaxis(batch, 3, 1), (5, 17), axes=(2, 3), **options)
    assert_same(result, np.moveaxis(expected, 3, 1))


def test_volumes():
    volume = np.zeros((2, 2, 2, 4), np.uint8)
    volume[..., 2] = 99
    volume[0, 0, 0] = 200, 10, 0, 240
    assert ik.resize(volume, (1, 1, 1), axes=(0, 1, 2), alpha=True).tolist() == [
        [[[200, 10, 0, 30]]]
    ]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("count", [4, 20])
@pytest.mark.parametrize("size", [(2, 14, 25), (2, 31, 41), (19, 14, 25)])
def test_every_last_step_divides_by_alpha(isa, dtype, count, size):
    colour = np.linspace(0.1, 0.9, count - 1)
    volume = noise((16, 20, 30, count), dtype) / 2 + 0.25
    volume[..., :-1] = colour
    result = ik.resize(volume, size, axes=(0, 1, 2), alpha=True)
    assert np.abs(result[..., :-1] - colour).max() < 1e-5
