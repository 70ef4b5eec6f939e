"""Opening a photo as people see it, and cutting the view that a backbone takes."""

import contextlib
import dataclasses
import io
import math
import os
import re
import struct
from typing import Any, BinaryIO, Literal

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from imagechat_jax.errors import PhotoError

Photo = str | os.PathLike[str] | bytes | BinaryIO | np.ndarray | Image.Image

MAX_PIXELS = 120_000_000
MAX_SIDE = 100_000  # Resizing a longer strip takes far more memory than its pixels do.
# Named, because Pillow would hand some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "PPM")
_HEIC_START = re.compile(rb"....ftyp(?:he[iv][cxms]|m[is]f1)", re.DOTALL)
# What undoes each EXIF orientation.
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def open_photo(photo: Photo) -> Image.Image:
    """Returns the photo upright and in RGB, with transparent parts on white.

    It takes a path, a file's bytes, a file open for binary reading, a PIL image, or an array
    [height, width] or [height, width, channels] of grey, RGB or RGBA, from 0 to 255 or, as
    floats, from 0 to 1.
    """
    name = os.fspath(photo) if isinstance(photo, str | os.PathLike) else "The photo"
    try:
        if isinstance(photo, Image.Image):
            return _as_rgb(photo, name)
        if hasattr(photo, "__array__"):
            return _as_rgb(_from_array(np.asarray(photo)), name)
        with _file(photo) as file:
            return _decoded(file, name)
    except PhotoError:
        raise
    except Image.DecompressionBombError:
        limits = f"{MAX_PIXELS:,} pixels, or over {MAX_SIDE:,} on a side"
        raise PhotoError(f"{name} has over {limits}. Shrink it.") from None
    except MemoryError:
        raise PhotoError(f"{name} is too large for the free memory. Shrink it.") from None
    except Exception as error:  # Pillow's decoders raise errors of many kinds.
        reason = " ".join(str(error).split())
        raise PhotoError(f"{name} is damaged or cut short ({reason}). Replace it.") from None


def _file(photo: object) -> BinaryIO:
    if isinstance(photo, bytes | bytearray | memoryview):
        return io.BytesIO(photo)
    if hasattr(photo, "read"):
        return io.BytesIO(_content(photo))
    if not isinstance(photo, str | os.PathLike):
        raise PhotoError(
            f"A photo cannot be of type {type(photo).__name__}. Give a path, bytes, an open file, "
            "a PIL image or a NumPy array."
        )
    try:
        return open(os.path.expanduser(photo), "rb")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise PhotoError(f"Cannot open {os.fspath(photo)}: {reason}. Check the path.") from None


def _content(file: Any) -> bytes:
    """Reads the caller's file from its start, and leaves it open where it was."""
    try:
        if not isinstance(file.read(0), bytes):
            raise ValueError("it is open as text")
        if getattr(file, "seekable", bool)():
            place = file.tell()
            file.seek(0)
            content = file.read()
            file.seek(place)
        elif not (content := file.read()):
            raise PhotoError("The photo's stream is used up. Read it once, and give its bytes.")
    except PhotoError:
        raise
    except (OSError, ValueError) as error:
        raise PhotoError(f"Cannot read the photo's file ({error}). Open it with 'rb'.") from None
    return bytes(content)


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    has_channels = array.ndim == 3 and 2 <= array.shape[2] <= 4
    if not (array.size and (array.ndim == 2 or has_channels) and array.dtype.kind in "buif"):
        raise PhotoError(
            f"The photo is an array of {array.dtype} with shape {array.shape}. Give numbers, as "
            "[height, width] or [height, width, channels] with 1 to 4 channels."
        )
    _check_size(*array.shape[:2])
    return Image.fromarray(array if array.dtype == np.uint8 else _eight_bits(array, "The photo"))


def _eight_bits(values: np.ndarray, name: str) -> np.ndarray:
    """Converts to uint8. The scale (1, 255 or 65,535) is inferred, ignoring outliers."""
    finite = values[np.isfinite(values)].astype(np.float32)
    if not finite.size:
        raise PhotoError(f"{name} holds no finite value. Replace it.")
    low, high = np.quantile(finite, [0.001, 0.999])
    white = 65535 if high > 511 or (values.dtype.str[1:] == "u2" and finite.max() > 255) else 255
    # Highlights may lie well above 1, while a photo that stays below 16 of 255 would be black.
    if (values.dtype.kind in "bf" and finite.max() <= 1) or (high < 16 and (finite % 1).any()):
        white = 1
    if low < -white / 4 or high > 2**17:
        raise PhotoError(
            f"{name} has values from {low:.3g} to {high:.3g}. Give them from 0 to 1 or from "
            "0 to 255, without any normalisation."
        )
    scaled = np.nan_to_num(values.astype(np.float32)).clip(0, white)
    return (scaled // 256 if white == 65535 else scaled * (255 / white) + 0.5).astype(np.uint8)


def _decoded(file: BinaryIO, name: str) -> Image.Image:
    try:
        with _identify(file, name) as image:
            return _as_rgb(image, name)
    except ValueError as error:
        if "MAX_TEXT" not in str(error):  # Pillow's limits on a PNG's profile and comments.
            raise
    with _identify(_without_metadata(file), name) as image:
        return _as_rgb(image, name)


def _without_metadata(png: BinaryIO) -> BinaryIO:
    """Drops a PNG's colour profile and texts unread, which leaves its pixels as they are."""
    png.seek(0)
    kept = [png.read(8)]
    while len(header := png.read(8)) == 8:
        body = png.read(int.from_bytes(header[:4]) + 4)
        if header[4:] not in (b"iCCP", b"tEXt", b"zTXt", b"iTXt"):
            kept += [header, body]
    return io.BytesIO(b"".join(kept))


def _identify(file: BinaryIO, name: str) -> Image.Image:
    """Reads the header alone."""
    with contextlib.suppress(UnidentifiedImageError):
        return Image.open(file, formats=_FORMATS)
    if file.seekable():
        file.seek(0)
    if _HEIC_START.match(file.read(12)):
        try:
            from pillow_heif import HeifImageFile
        except ImportError:
            raise PhotoError(
                f"{name} is a HEIC file. Run `pip install pillow-heif` (the `heic` extra), "
                "or save it as JPEG."
            ) from None
        file.seek(0)
        return HeifImageFile(file)
    raise PhotoError(f"{name} is not an image. Use one of {', '.join(_FORMATS)}, HEIC.")


def _check_size(*sides: int) -> None:
    if math.prod(sides) > MAX_PIXELS or max(sides) > MAX_SIDE:
        raise Image.DecompressionBombError
    if not min(sides):
        raise ValueError("it has no pixels")


def _as_rgb(image: Image.Image, name: str) -> Image.Image:
    _check_size(*image.size)
    image = _upright(image)
    if image.mode.startswith(("F", "I")):  # Pillow would round it to black, or clip it to white.
        image = Image.fromarray(_eight_bits(np.asarray(image), name))
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def _upright(image: Image.Image) -> Image.Image:
    """Returns a turned copy. Pillow's `exif_transpose` fails on oddities in unrelated tags."""
    image.load()  # A TIFF turns itself here.
    turn = None
    with contextlib.suppress(SyntaxError, struct.error):  # Viewers ignore unreadable EXIF too.
        turn = _TRANSPOSES.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    image = image.copy() if turn is None else image.transpose(turn)
    # Without the tags, opening the result does not turn it again.
    image.info = {key: value for key, value in image.info.items() if key == "transparency"}
    return image


@dataclasses.dataclass(frozen=True)
class View:
    """How a photo becomes a square of pixels.

    `crop` is the ImageNet recipe: the shorter side goes to `short_side` and the centre
    is kept. `whole` squashes the photo, so that every part of it has a place on the map.
    """

    framing: Literal["crop", "whole"]
    size: int
    resample: Image.Resampling = Image.Resampling.BILINEAR
    short_side: int = 0  # 0 is 8/7 of `size`.
    round_down: bool = False  # An odd margin is split as transformers does, not as torchvision.

    def pixels(self, image: Image.Image) -> np.ndarray:
        """Returns uint8 [height, width, 3]."""
        square = (self.size, self.size)
        if self.framing == "whole":
            return np.asarray(image.resize(square, self.resample))
        short = self.short_side or self.size * 8 // 7
        width, height = (short * side // min(image.size) for side in image.size)
        whole = math.floor if self.round_down else round
        left, top = whole((width - self.size) / 2), whole((height - self.size) / 2)
        # Resizing only the kept part spares a thin strip from being blown up first.
        x, y = image.width / width, image.height / height
        box = (left * x, top * y, (left + self.size) * x, (top + self.size) * y)
        if max(width, height) > 16 * short:
            return np.asarray(image.resize(square, self.resample, box))
        resized = image.resize((width, height), self.resample)
        return np.asarray(resized.crop((left, top, left + self.size, top + self.size)))
