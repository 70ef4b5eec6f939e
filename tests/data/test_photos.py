import io
import struct
import sys
import types
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin

from imagechat_jax.data.photos import View, open_photo
from imagechat_jax.errors import PhotoError

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
GREY = PIXELS[..., 0]


def saved(image, kind, **options):
    file = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    if kind == "HEIC":
        pillow_heif.from_pillow(image).save(file, quality=-1, chroma=444, **options)
    else:
        image.save(file, kind, **options)
    return file.getvalue()


def seen(photo):
    image = open_photo(photo)
    assert image.mode == "RGB"
    return np.asarray(image)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF", "BMP", "PPM"])
def test_the_content_and_not_the_name_tells_the_format(tmp_path, kind):
    path = tmp_path / "my phöto #1.JPG"
    path.write_bytes(saved(PIXELS, kind, lossless=True))
    for photo in (path, str(path), path.read_bytes(), Image.fromarray(PIXELS)):
        np.testing.assert_array_equal(seen(photo), PIXELS)


def test_an_ordinary_jpeg_is_left_as_pillow_decodes_it():
    content = saved(PIXELS, "JPEG")
    np.testing.assert_array_equal(seen(content), Image.open(io.BytesIO(content)))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    (tmp_path / "a").write_bytes(saved(PIXELS, kind, exif=exif))
    stored = seen(saved(PIXELS, kind))
    stored = stored.swapaxes(0, 1) if orientation > 4 else stored
    upright = np.flip(stored, [(), (1,), (0, 1), (0,)][(orientation - 1) % 4])
    np.testing.assert_array_equal(seen(tmp_path / "a"), upright)
    np.testing.assert_array_equal(seen(open_photo(tmp_path / "a")), upright)


def test_heic_is_read_upright_under_any_name(tmp_path):
    picture = Image.new("RGB", (64, 32), "red")
    picture.paste("blue", (0, 0, 32, 16))
    exif = Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "IMG_1.JPG").write_bytes(saved(picture, "HEIC", exif=exif.tobytes()))
    for photo in (tmp_path / "IMG_1.JPG", open_photo(tmp_path / "IMG_1.JPG")):
        np.testing.assert_allclose(seen(photo), np.rot90(picture, -1), atol=3)


def test_heic_without_the_extra_names_it(monkeypatch):
    content = saved(PIXELS, "HEIC")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(PhotoError, match="Run `pip install pillow-heif`"):
        open_photo(content)
    assert seen(saved(PIXELS, "AVIF")).shape == PIXELS.shape


def test_a_phones_jpeg_with_a_second_picture_gives_the_first():
    red, blue = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    content = saved(red, "MPO", save_all=True, append_images=[blue])
    np.testing.assert_allclose(seen(content), red, atol=2)


@pytest.mark.parametrize("mode", ["1", "LAB", "YCbCr"])
def test_scanners_modes(mode):
    chequers = np.dstack([np.where(GREY > 127, 255, 0).astype(np.uint8)] * 3)
    content = saved(Image.fromarray(chequers).convert(mode), "TIFF", compression="tiff_lzw")
    np.testing.assert_allclose(seen(content), chequers, atol=3)


@pytest.mark.slow
def test_fifty_megapixels():
    picture = Image.new("RGB", (8660, 5774), "red")
    picture.paste("blue", (0, 0, 4330, 5774))
    exif = Image.Exif()
    exif[0x0112] = 6
    image = open_photo(saved(picture, "JPEG", exif=exif))
    assert image.size == (5774, 8660)
    top, bottom = View("crop", 224).pixels(image)[[0, -1], 0]
    np.testing.assert_allclose([top, bottom], [(0, 0, 255), (255, 0, 0)], atol=3)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_faulty_exif_does_not_lose_the_photo(kind):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "Maker"})
    text_as_width = exif.tobytes().replace(b"\x01\x0f", b"\x01\x00")
    assert seen(saved(PIXELS, kind, exif=text_as_width)).shape == (10, 6, 3)
    assert seen(saved(PIXELS, kind, exif=b"Exif\0\0nonsense")).shape == (6, 10, 3)


@pytest.mark.parametrize(
    ("stored", "kind"),
    [
        (GREY, "PNG"),
        (GREY, "GIF"),
        (GREY.astype(np.uint16) * 257, "PNG"),
        (GREY.astype(np.uint16) * 257, "TIFF"),
        ((GREY.astype(np.uint16) * 257).astype(">u2"), "TIFF"),
        (GREY.astype(np.float32) / 255, "TIFF"),
    ],
)
def test_grey_of_any_depth(stored, kind):
    np.testing.assert_array_equal(seen(saved(stored, kind)), np.dstack([GREY] * 3))


def test_a_palette_with_a_transparent_entry():
    image = Image.frombytes("P", (2, 1), bytes([0, 1]))
    image.putpalette([9, 8, 7, 1, 2, 3])
    assert seen(saved(image, "PNG")).tolist() == [[[9, 8, 7], [1, 2, 3]]]
    assert seen(saved(image, "PNG", transparency=1)).tolist() == [[[9, 8, 7], [255] * 3]]


@pytest.mark.parametrize("channels", [1, 3])
def test_alpha_lies_on_white(channels):
    stored = np.array([[[0] * channels + [alpha] for alpha in (0, 51, 255)]], np.uint8)
    assert seen(saved(stored, "PNG")).tolist() == [[[255] * 3, [204] * 3, [0] * 3]]


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_cmyk(kind):
    red = Image.new("CMYK", (8, 8), (0, 255, 255, 0))
    np.testing.assert_allclose(seen(saved(red, kind))[0, 0], (255, 0, 0), atol=2)


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF"])
def test_an_animation_gives_its_first_frame(kind):
    red, blue = (Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))
    content = saved(red, kind, save_all=True, append_images=[blue], lossless=True)
    np.testing.assert_array_equal(seen(content), red)


@pytest.mark.parametrize("framing", ["crop", "whole"])
@pytest.mark.parametrize("size", [(1, 1), (3, 2), (30_000, 2), (1, 30_000)])
def test_tiny_and_panoramic_photos_fill_the_view(framing, size):
    pixels = View(framing, 224).pixels(Image.new("RGB", size, (1, 2, 3)))
    np.testing.assert_array_equal(pixels, np.broadcast_to((1, 2, 3), (224, 224, 3)))


@pytest.mark.parametrize("width", [96, 9600])
def test_crop_keeps_the_centre_and_whole_keeps_the_ends(width):
    image = Image.new("RGB", (width, 32), "red")
    image.paste("blue", (width // 2 - 16, 0, width // 2 + 16, 32))
    assert (View("crop", 28).pixels(image) == (0, 0, 255)).all()
    assert (View("whole", 28).pixels(image)[:, [0, -1]] == (255, 0, 0)).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "AVIF", "HEIC"])
def test_a_cut_file_is_named(tmp_path, kind):
    content = saved(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8), kind)
    (tmp_path / "cut").write_bytes(content[: len(content) // 2])
    with pytest.raises(PhotoError, match=r"/cut is (damaged|not an image)"):
        open_photo(tmp_path / "cut")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "HEIC"])
def test_flipped_bytes_give_a_photo_or_a_photo_error(kind):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "Maker", 0x011A: 72.0})
    clean, rng, refused = saved(PIXELS, kind, exif=exif.tobytes()), np.random.default_rng(0), 0
    for _ in range(150):
        content = bytearray(clean)
        content[rng.integers(min(len(clean), 300))] ^= 1 << rng.integers(8)
        try:
            seen(bytes(content))
        except PhotoError:
            refused += 1
    assert 0 < refused < 150


@pytest.mark.parametrize("content", [b"", b"<html>", b"%!PS-Adobe-3.0 EPSF-3.0\n"])
def test_other_files_are_not_images(content):
    with pytest.raises(PhotoError, match="not an image"):
        open_photo(content)


def test_an_absent_file_or_a_folder(tmp_path):
    for path in (tmp_path / "absent.jpg", tmp_path, tmp_path / ("x" * 300), "a\0b"):
        with pytest.raises(PhotoError, match="Check the path"):
            open_photo(path)


def test_a_path_may_begin_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "a.png").write_bytes(saved(PIXELS, "PNG"))
    np.testing.assert_array_equal(seen("~/a.png"), PIXELS)


def test_an_image_without_pixels():
    with pytest.raises(PhotoError, match="no pixels"):
        open_photo(Image.new("RGB", (0, 4)))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(11_000, 11_000), (60_000, 60_000), (100_001, 1)])
def test_too_many_pixels_are_refused_from_the_header(size):
    png = saved(PIXELS, "PNG")
    header = b"IHDR" + struct.pack(">II", *size) + png[24:29]
    with pytest.raises(PhotoError, match="over 120,000,000 pixels, or over 100,000 on a side"):
        open_photo(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


@pytest.mark.parametrize(
    "array",
    [
        PIXELS,
        PIXELS.astype(int),
        PIXELS.astype(np.float32),
        PIXELS / 255,
        PIXELS.astype(np.uint16) * 257,
        np.asfortranarray(PIXELS),
        np.dstack([PIXELS, np.full_like(GREY, 255)]),
        np.dstack([PIXELS / 255, np.ones(GREY.shape)]),
    ],
)
def test_an_array_is_read_on_its_own_scale(array):
    np.testing.assert_array_equal(seen(array), PIXELS)


def test_grey_and_transparent_arrays():
    for array in (GREY, GREY[..., None], GREY / 255):
        np.testing.assert_array_equal(seen(array), np.dstack([GREY] * 3))
    np.testing.assert_array_equal(seen(GREY > 99)[..., 0], (GREY > 99) * 255)
    assert (seen(np.dstack([PIXELS, 0 * GREY])) == 255).all()


@pytest.mark.parametrize("white", [1, 255, 65535])
@pytest.mark.parametrize("stray", [1.02, 3000, -0.1, np.nan, np.inf])
def test_a_stray_value_does_not_change_a_float_photos_scale(white, stray):
    grey = np.tile(GREY, (10, 10))
    values = (grey * (white / 255)).astype(np.float32)
    values[0, 0] = stray * white
    np.testing.assert_array_equal(seen(saved(values, "TIFF"))[1:, :, 0], grey[1:])


def test_eight_bit_values_in_a_wide_integer_file_are_not_black():
    np.testing.assert_array_equal(seen(saved(GREY.astype(np.int32), "TIFF"))[..., 0], GREY)


def test_a_png_with_a_huge_profile_or_comment_is_read():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Comment", "a" * 2**21, zip=True)
    for options in ({"icc_profile": bytes(2**21)}, {"pnginfo": notes}):
        np.testing.assert_array_equal(seen(saved(PIXELS, "PNG", **options)), PIXELS)


def test_an_open_file_can_be_read_again_and_is_left_as_it_was(tmp_path):
    (tmp_path / "a").write_bytes(saved(PIXELS, "PNG"))
    with open(tmp_path / "a", "rb") as file:
        file.read(5)
        for _ in range(2):
            np.testing.assert_array_equal(seen(file), PIXELS)
        assert file.tell() == 5
    with pytest.raises(PhotoError, match="closed file"):
        open_photo(file)
    with open(tmp_path / "a") as text, pytest.raises(PhotoError, match="open as text"):
        open_photo(text)


def test_a_stream_is_read_once():
    stream = types.SimpleNamespace(read=io.BytesIO(saved(PIXELS, "PNG")).read)
    np.testing.assert_array_equal(seen(stream), PIXELS)
    with pytest.raises(PhotoError, match="used up"):
        open_photo(stream)


@pytest.mark.parametrize(
    "photo, told",
    [
        (PIXELS.transpose(2, 0, 1), r"shape \(3, 6, 10\)"),
        (PIXELS[None], "1 to 4 channels"),
        (PIXELS[:0], "shape"),
        (PIXELS.astype(str), "Give numbers"),
        (PIXELS / 127.5 - 1, "normalisation"),
        (PIXELS * np.nan, "no finite value"),
        (np.broadcast_to(0.5, (20_000, 20_000)), "Shrink"),
        (PIXELS.tolist(), "of type list"),
        (0, "of type int"),
    ],
)
def test_what_is_no_photo_is_named(photo, told):
    with pytest.raises(PhotoError, match=told):
        open_photo(photo)
