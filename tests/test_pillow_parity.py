import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same, distance, noise, peer, scales, sizes

import interpkit as ik

Image, ImageOps = peer("PIL.Image"), peer("PIL.ImageOps")

FILTERS = {"nearest": 0, "lanczos": 1, "linear": 2, "cubic": 3, "box": 4, "hamming": 5}
methods = st.sampled_from(list(FILTERS))


def with_pillow(image, size, method):
    return np.asarray(Image.fromarray(image).resize(size[::-1], FILTERS[method]))


def with_us(image, size, method, convention="pillow", **options):
    return ik.resize(image, size, method=method, convention=convention, axes=(0, 1), **options)


@pytest.mark.parametrize("method", FILTERS)
@given(sizes, st.sampled_from([(), (3,), (2,), (4,)]), sizes)
def test_uint8_is_identical(isa, method, shape, rest, size):
    image = noise(shape + rest)
    result = with_us(image, size, method, alpha=rest in ((2,), (4,)))
    assert_same(result, with_pillow(image, size, method))


@pytest.mark.parametrize("method", FILTERS)
@pytest.mark.parametrize(
    ("shape", "size"),
    [((1080, 1920), (224, 224)), ((1500, 700), (300, 650)), ((200, 900), (333, 4001))],
)
def test_large_images(isa, method, shape, size):
    image = noise((*shape, 3))
    assert_same(with_us(image, size, method), with_pillow(image, size, method))


@given(sizes, sizes, methods, st.sampled_from([5, 64, 100]))
def test_many_channels(isa, shape, size, method, count):
    image = noise((*shape, count))
    assert_same(with_us(image, size, method)[..., -1], with_pillow(image[..., -1], size, method))


@given(sizes, sizes, methods)
def test_16_bit_32_bit_and_float_modes(isa, shape, size, method):
    for image in noise(shape, "uint16"), noise(shape, "int32") // 2:
        assert_same(with_us(image, size, method), with_pillow(image, size, method))
    image = noise(shape, "float32")
    assert distance(with_us(image, size, method), with_pillow(image, size, method)) <= 1e-6


@given(sizes, sizes, methods)
def test_version_11_goes_across_first(shape, size, method):
    image = noise((*shape, 3))
    expected = with_pillow(with_pillow(image, (shape[0], size[1]), method), size, method)
    assert_same(with_us(image, size, method, ik.conventions.pillow(version=11)), expected)


@pytest.mark.parametrize(("height", "like"), [(400, 11), (401, 13)])
def test_version_12_goes_down_first_on_very_tall_images(height, like):
    image = noise((height, 4))
    found = {
        v: with_us(image, (250, 9), "cubic", ik.conventions.pillow(version=v)) for v in (11, 12, 13)
    }
    assert distance(found[11], found[13]) > 0
    assert_same(found[12], found[like])


@given(st.integers(10, 50), scales)
def test_a_scale_rounds_as_imageops_does(side, scale):
    image = noise((side, side + 3))
    expected = np.asarray(ImageOps.scale(Image.fromarray(image), scale, FILTERS["cubic"]))
    assert_same(ik.resize(image, scale=scale, method="cubic", convention="pillow"), expected)


def test_serving_matches_training():
    stripes = np.uint8([240, 0, 0, 0] * 4)
    assert ik.resize(stripes, 4, convention="pillow").tolist() == [69, 60, 60, 43]
