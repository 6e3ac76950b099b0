"""`interpkit resize` on files as people have them. Pillow and OpenCV write and read them."""

import os
import pty
import struct
import subprocess
import sys
import termios
import zlib
from pathlib import Path

import numpy as np
import pytest
from support import assert_same, distance, noise, peer, run_python

import interpkit as ik

pyvips = peer("pyvips")
cv2, Image = peer("cv2"), peer("PIL.Image")
ImageCms, ImageOps, ImageSequence = (
    peer(f"PIL.Image{name}") for name in ("Cms", "Ops", "Sequence")
)

RGB = noise((20, 40, 3))
PHOTO = Image.fromarray(RGB)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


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


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        (suffix, mode)
        for suffix, modes in {
            "png": "1 L LA P RGB RGBA I;16",
            "TIF": "L LA P RGB RGBA CMYK I;16 I",
            "bmp": "1 L P RGB",
            "JPG": "L RGB CMYK",
            "webp": "RGB RGBA",
        }.items()
        for mode in modes.split()
    ],
)
def test_modes_give_pillows_pixels(command, suffix, mode):
    image = PHOTO.convert("L").convert(mode) if mode.startswith("I") else PHOTO.convert(mode)
    if mode.endswith("A"):
        image.putalpha(Image.fromarray(noise((20, 40), seed=1) | 128))
    image.save(f"in.{suffix}")
    expected = pillows(opened(f"in.{suffix}").convert({"1": "L", "P": "RGB"}.get(mode, mode)))
    assert command(f"resize in.{suffix} -o out/ --width 10 --quality 100") == (0, "")
    result = pixels(f"out/in.{suffix}")
    assert result.dtype == expected.dtype
    assert distance(result, expected) <= (4 if suffix == "JPG" else 0)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_16_bit_colour_stays(command, suffix):
    image = noise((20, 40, 3), "uint16")
    cv2.imwrite(f"in.{suffix}", image)
    assert command(f"resize in.{suffix} -o out.{suffix} --scale 0.5") == (0, "")
    expected = ik.resize(image, (10, 20), method="cubic", convention="pillow")
    assert_same(cv2.imread(f"out.{suffix}", cv2.IMREAD_UNCHANGED), expected)


@pytest.mark.parametrize(
    ("dtype", "channels"), [("float32", 1), ("float32", 3), ("int16", 3), ("uint16", 6)]
)
def test_scientific_tiffs(command, dtype, channels):
    image = noise((20, 40, channels), dtype).squeeze()
    np.save("in.npy", image)
    assert command("resize in.npy -o in.tif --scale 1") == (0, "")
    assert command("resize in.tif -o out.tif --scale 0.5") == (0, "")
    expected = ik.resize(image, (10, 20), method="cubic", convention="pillow")
    assert_same(peer("tifffile").imread("out.tif"), expected)


def test_hidden_colour_does_not_bleed(command):
    Image.fromarray(np.uint8([[[200, 0, 0, 255], [0, 0, 200, 0]]])).save("in.png")
    assert command("resize in.png -o out.png --width 1 --convention opencv --method linear")[0] == 0
    assert pixels("out.png").tolist() == [[[200, 0, 0, 128]]]
    assert command("resize in.png -o data.png --width 1 --no-alpha")[0] == 0
    assert pixels("data.png").tolist() == [[[100, 0, 100, 128]]]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied(command, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    PHOTO.save("in.jpg", exif=exif)
    assert command("resize in.jpg -o out.png --width 10") == (0, "")
    upright = ImageOps.exif_transpose(opened("in.jpg"))
    assert_same(pixels("out.png"), pillows(upright, (10, 20 if orientation > 4 else 5)))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_metadata_is_kept_but_does_not_turn_it_again(command, suffix):
    exif = Image.Exif()
    exif[0x112], exif[0x8298] = 6, "Copyright holder"
    PHOTO.save(f"in.{suffix}", exif=exif, icc_profile=PROFILE)
    assert command(f"resize in.{suffix} -o out.{suffix} --scale 0.5") == (0, "")
    with Image.open(f"out.{suffix}") as result:
        assert ImageOps.exif_transpose(result).size == result.size == (10, 20)
        assert result.info["icc_profile"] == PROFILE
        assert suffix == "tif" or result.getexif()[0x8298] == "Copyright holder"


@pytest.mark.parametrize("suffix", ["gif", "webp", "tif"])
def test_frames_stay(command, suffix):
    frames = [Image.new("RGB", (40, 20), colour) for colour in ("red", "blue", "white")]
    timing = {"duration": [30, 70, 200], "loop": 3, "lossless": True}
    frames[0].save(f"in.{suffix}", save_all=True, append_images=frames[1:], **timing)
    assert command(f"resize in.{suffix} -o out.{suffix} --height 5 --quality 100") == (0, "")
    with Image.open(f"out.{suffix}") as result:
        assert result.n_frames == 3
        for i, frame in enumerate(ImageSequence.Iterator(result)):
            assert_same(np.asarray(frame.convert("RGB")), pillows(frames[i]))
            timed = frame.info.get("duration"), frame.info.get("loop")
            assert suffix == "tif" or timed == (timing["duration"][i], 3)


@pytest.mark.parametrize(
    ("source", "mode", "second", "target", "cause"),
    [
        ("in.png", "I;16", None, "jpg", "JPEG cannot hold uint16 values; use .png, .tif, .npy"),
        ("in.png", "RGBA", None, "bmp", "BMP cannot hold transparency"),
        ("in.jpg", "CMYK", None, "png", "PNG cannot hold CMYK; use .jpg"),
        ("in.tif", "RGB", (8, 8), "png", "several frames"),
        ("in.tif", "RGB", (4, 4), "tif", "page 1 differs"),
        ("in.png", "RGB", (8, 8), "png", "animated PNG"),
        ("in.png", "RGB", None, "xyz", "names no format"),
    ],
)
def test_values_are_never_dropped(command, source, mode, second, target, cause):
    more = {"save_all": True, "append_images": [Image.new(mode, second, "red")]} if second else {}
    Image.new(mode, (8, 8)).save(source, **more)
    status, said = command(f"resize {source} -o out.{target} --scale 2")
    assert (status, listing(".")) == (1, [source])
    assert said.startswith(f"interpkit: {source}: ")
    assert cause in said


def test_other_colour_spaces_are_refused(command):
    pyvips.Image.new_from_array(RGB, interpretation="srgb").colourspace("lab").tiffsave("in.tif")
    assert "its colour space is lab" in command("resize in.tif -o out.png --scale 2")[1]


def test_a_lost_pyramid_is_told(command):
    with peer("tifffile").TiffWriter("in.tif") as file:
        file.write(RGB, subifds=1)
        file.write(RGB[::2, ::2], subfiletype=1)
    status, said = command("resize in.tif -o out.tif --width 10")
    assert (status, pixels("out.tif").shape) == (0, (5, 10, 3))
    assert "pyramid" in said


def test_an_opaque_alpha_channel_is_no_loss(command):
    PHOTO.convert("RGBA").save("in.png")
    assert command("resize in.png -o out.bmp --width 10") == (0, "")
    assert_same(pixels("out.bmp"), pillows(PHOTO))


@pytest.mark.parametrize(
    ("mode", "settings", "options", "warning"),
    [
        ("RGB", {"format": "PNG", "icc_profile": PROFILE}, "", "colour profile is not kept"),
        ("RGB", {"format": "MPO", "save_all": True, "append_images": [PHOTO]}, "", "main picture"),
        ("P", {"format": "PNG"}, "--method nearest", "not their indices"),
    ],
)
def test_lesser_losses_are_told(command, mode, settings, options, warning):
    PHOTO.convert(mode).save("in", **settings)
    status, said = command(f"resize in -o out.bmp --width 10 {options}")
    assert (status, pixels("out.bmp").shape) == (0, (5, 10, 3))
    assert warning in said


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--height 7", {"size": (7, 14)}),
        ("--width 1", {"size": (1, 1)}),
        ("--width 9 --height 30", {"size": (30, 9)}),
        ("--width 30 --height 30 --fit inside", {"size": (15, 30)}),
        ("--scale 0.33 --convention opencv", {"scale": 0.33, "convention": "opencv"}),
        (
            "--width 8 --convention torch --method linear --antialias",
            {"size": (4, 8), "convention": "torch", "method": "linear", "antialias": True},
        ),
    ],
)
def test_sizes_and_filters(command, options, expected):
    image = noise((20, 40, 6), ">f4")
    np.save("in.npy", image)
    assert command(f"resize in.npy -o out.npy {options}") == (0, "")
    defaults = {"method": "cubic", "convention": "pillow"}
    assert_same(np.load("out.npy"), ik.resize(image, **defaults | expected))


@pytest.mark.parametrize("fit", ["letterbox --fill 1,2,3", "crop", "crop-floor"])
def test_fits_are_those_of_preprocess(command, fit):
    save_all("in.png")
    assert command(f"resize in.png -o out.png --width 15 --height 17 --fit {fit}") == (0, "")
    options = {"fit": fit.split()[0], "fill": (1, 2, 3), "method": "cubic", "convention": "pillow"}
    expected = ik.preprocess([RGB], (17, 15), **options)
    assert_same(ik.preprocess([pixels("out.png")], (17, 15)), expected)


def test_arrays(command):
    np.save("in.npy", noise((3, 20, 40)))
    np.save("pickle.npy", np.array([[{}]]))
    assert "--axes" in command("resize in.npy -o out.npy --width 10")[1]
    assert "not two axes" in command("resize in.npy -o out.npy --width 10 --axes 2 -1")[1]
    assert "not an image" in command("resize in.npy -o out.png --width 10 --axes 1 2")[1]
    assert "Python objects" in command("resize pickle.npy -o out.npy --width 10")[1]
    assert command("resize in.npy -o out.npy --width 10 --axes -2 -1") == (0, "")
    assert np.load("out.npy").shape == (3, 5, 10)


def test_folders(command):
    names = ["A.JPG", "a b/é 写真.png", "a b/deep/x[Q=1].webp", "%s.tif", os.fsdecode(b"\xff.bmp")]
    names += [os.fsdecode(b"\xfe.png"), "n" * 251 + ".png"]
    save_all(*(f"in/{name}" for name in names), "in/.hidden/a.png", "in/._A.JPG")
    Path("in/notes.txt").touch()
    for again in "", "--overwrite":  # the second time, the results lie among the inputs
        status, said = command(f"resize in in/A.JPG -o in/small --width 10 --jobs 3 {again}")
        assert (status, listing("in/small")) == (0, sorted(names))
        assert [line.split(": ")[1] for line in said.splitlines()] == [
            "in/._A.JPG",
            "in/.hidden",
            "in/notes.txt",
        ]
    assert {opened(f"in/small/{name}").size for name in names} == {(10, 5)}


def test_bad_files_are_named_and_the_rest_go_on(command):
    save_all("in/good.png", "in/cut.png", "in/cut.jpg", "in/corrupt.jpg", "in/cut.bmp")
    for name, end in [
        ("cut.png", b""),
        ("cut.jpg", b""),
        ("cut.bmp", b""),
        ("corrupt.jpg", b"\xff\xd9"),
    ]:
        Path("in", name).write_bytes(Path("in", name).read_bytes()[:-200] + end)
    Path("in/empty.tif").touch()
    Path("in/drawing.png").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'
    )
    Path("in/\x1b[2J\n.gif").write_text("text")
    os.mkfifo("in/pipe.png")
    status, said = command("resize in missing.png -o out --width 10 --jobs 4")
    assert (status, listing("out")) == (1, ["good.png"])
    *lines, summary = said.splitlines()
    causes = dict(line.split(": ", 2)[1:] for line in lines)
    assert summary == "interpkit: 9 of 10 files were not written"
    assert "premature end of JPEG" in causes["in/cut.jpg"]
    assert "Corrupt JPEG" in causes["in/corrupt.jpg"]
    assert "not in a known format" in causes["in/drawing.png"]
    assert "not in a known format" in causes[r"in/\x1b[2J\n.gif"]
    assert causes["missing.png"] == "No such file or directory"
    assert command("resize in/cut.jpg in/corrupt.jpg -o out --width 10 --salvage") == (0, "")


def test_nothing_is_overwritten_unasked(command):
    save_all("in.png", "out.png")
    status, said = command("resize in.png -o out.png --width 10")
    assert (status, opened("out.png").size) == (1, (40, 20))
    assert "--overwrite" in said
    assert command("resize in.png -o in.png --width 10 --overwrite") == (0, "")
    assert_same(pixels("in.png"), pillows(PHOTO))


def test_two_inputs_never_land_on_one_output(command):
    save_all("a/x.png", "b/x.png", "a/y.jpg", "a/y.tif", "a/z.png")
    status, said = command("resize a b -o out --width 10 --format PNG --overwrite")
    assert (status, listing("out")) == (1, ["z.png"])
    assert "a/x.png: it and b/x.png would both be written to out/x.png" in said
    assert "a/y.tif: it and a/y.jpg" in said


def test_an_output_never_replaces_another_input(command):
    save_all("a/x.png", "a/b/x.png", "c/b/x.png")
    status, said = command("resize a/b/x.png c -o a --width 10 --overwrite")
    assert (status, opened("a/b/x.png").size) == (1, (40, 20))
    assert "would replace the input a/b/x.png" in said


def test_a_failed_write_leaves_the_old_file(command):
    save_all("in.png", "out.webp")
    before = Path("out.webp").read_bytes()
    status, said = command("resize in.png -o out.webp --width 20000 --height 1 --overwrite")
    assert (status, listing(".")) == (1, ["in.png", "out.webp"])
    assert "cannot be written as WebP" in said
    assert Path("out.webp").read_bytes() == before


def test_the_pixel_limit_comes_before_decoding(command):
    save_all("in.png", "in.bmp")
    np.save("in.npy", RGB)
    data = bytearray(Path("in.png").read_bytes())
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path("huge.png").write_bytes(data)
    assert "3,600,000,000 pixels" in command("resize huge.png -o out.png --width 10")[1]
    assert "the result has" in command("resize in.png -o out.png --scale 1000")[1]
    for name in "in.png", "in.bmp", "in.npy":
        assert "it has 800 pixels" in command(f"resize {name} -o out --width 9 --max-pixels 799")[1]
        assert command(f"resize {name} -o out --width 9 --max-pixels 800") == (0, "")


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("in.png -o out", 2, "give --width"),
        ("in.png -o out --scale 2 --width 3", 2, "give --width"),
        ("in.png -o out --scale nan", 2, "not a positive number"),
        ("in.png -o out --width 0", 2, "not a positive whole number"),
        ("in.png -o out --width 3 --fit crop", 2, "needs both"),
        ("in.png -o out --width 3 --fill 1", 2, "needs --fit letterbox"),
        ("in.png -o out --width 3 --method area", 2, "which has nearest, box"),
        ("in.png -o out --width 3 --height 3 --fit letterbox --fill 300", 1, "from 0 to 255"),
        ("in.png -o out.png --width 3 --format jpg", 2, "contradicts"),
        (". -o out.png --width 3", 1, "need a folder"),
        ("empty -o out --width 3", 1, "found no images"),
    ],
)
def test_wrong_options(command, options, status, cause):
    save_all("in.png")
    Path("empty").mkdir()
    found, said = command(f"resize {options}")
    assert (found, listing(".")) == (status, ["in.png"])
    assert cause in said


def test_a_terminal_shows_progress(tmp_path):
    save_all(tmp_path / "a.png", tmp_path / "b.png")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    arguments = "resize", tmp_path, "-o", tmp_path / "out", "--scale", "2"
    subprocess.run([sys.executable, "-m", "interpkit", *arguments], stderr=terminal, check=True)
    os.write(terminal, b"end")
    assert b"0/2" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


def test_without_the_extra():
    done = run_python("""
import sys
sys.modules["pyvips"] = None
from interpkit.cli import main
print(main(["resize", "a", "-o", "b", "--scale", "2"]))
main(["resize", "--help"])
""")
    assert done.stdout.startswith("1\nusage: interpkit resize INPUT...")
    assert 'pip install ".[cli]"' in done.stderr


@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}, {"big_tiff": True}])
def test_ycbcr_is_not_taken_for_rgb(command, options):
    red = Image.new("RGB", (32, 32), (200, 30, 30))
    red.convert("YCbCr").save("raw.tif", **options)
    status, said = command("resize raw.tif -o out.png --width 4")
    assert (status, listing(".")) == (1, ["raw.tif"])
    assert "YCbCr" in said
    red.convert("YCbCr").save("jpeg.tif", compression="jpeg")
    assert command("resize jpeg.tif -o out.png --width 4") == (0, "")
    assert distance(pixels("out.png"), pillows(red, (4, 4))) <= 2


@pytest.mark.parametrize(("real", "named"), [("bmp", "png"), ("png", "bmp"), ("png", "npy")])
def test_a_wrong_suffix_is_suggested(command, real, named):
    PHOTO.save(f"in.{named}", real)
    assert "suffix may be wrong" in command(f"resize in.{named} -o out.png --width 4")[1]


def test_soft_alpha_and_timing_are_not_lost_silently(command):
    for alpha in 0, 128:
        Image.new("RGBA", (8, 8), (9, 9, 9, alpha)).save("in.png")
        status, said = command(f"resize in.png -o {alpha}.gif --width 4")
        assert (status, "partial transparency" in said) == (0, alpha == 128)
    PHOTO.save("in.gif", save_all=True, append_images=[PHOTO.rotate(180)], duration=70)
    for suffix in "tif", "npy", "webp":
        status, said = command(f"resize in.gif -o out.{suffix} --width 4")
        assert (status, "timing" in said) == (0, suffix != "webp")
