"""Opening a photo as people see it, and cutting the view that a backbone takes."""

import contextlib
import dataclasses
import io
import os
import re
import struct
from typing import BinaryIO, Literal

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from imagechat_jax.errors import PhotoError

Photo = str | os.PathLike[str] | bytes | Image.Image

MAX_PIXELS = 120_000_000
MAX_SIDE = 100_000  # Resizing a longer strip takes far more memory than its pixels do.
# Named, because Pillow would hand some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "PPM")
_HEIC_START = re.compile(rb"....ftyp(?:he[iv][cxms]|m[is]f1)", re.DOTALL)
# What undoes each EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def open_photo(photo: Photo) -> Image.Image:
    """Returns the photo upright and in RGB, with transparent parts on white."""
    name = "The photo" if isinstance(photo, bytes | Image.Image) else os.fspath(photo)
    with contextlib.ExitStack() as stack:
        source = photo if isinstance(photo, Image.Image) else stack.enter_context(_file(photo))
        try:
            if isinstance(source, Image.Image):
                return _as_seen(source)
            return _as_seen(stack.enter_context(_identify(source, name)))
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


def _file(photo: str | os.PathLike[str] | bytes) -> BinaryIO:
    if isinstance(photo, bytes):
        return io.BytesIO(photo)
    try:
        return open(os.path.expanduser(photo), "rb")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise PhotoError(f"Cannot open {os.fspath(photo)}: {reason}. Check the path.") from None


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


def _as_seen(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
        raise Image.DecompressionBombError
    if not min(image.size):
        raise ValueError("it has no pixels")
    image = _upright(image)
    if image.mode == "F" and np.asarray(image).max() <= 1:  # Pillow would round it to black.
        image = image.point(lambda grey: grey * 255 + 0.5)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white.
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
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
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    image = image.copy() if turn is None else image.transpose(turn)
    # Without the tags, opening the result does not turn it again.
    image.info = {key: value for key, value in image.info.items() if key == "transparency"}
    return image


@dataclasses.dataclass(frozen=True)
class View:
    """How a photo becomes a square of pixels.

    `crop` is the ImageNet recipe: the shorter side goes to 8/7 of `size` and the centre
    is kept. `whole` squashes the photo, so that every part of it has a place on the map.
    """

    framing: Literal["crop", "whole"]
    size: int
    resample: Image.Resampling = Image.Resampling.BILINEAR

    def pixels(self, image: Image.Image) -> np.ndarray:
        """Returns uint8 [H, W, 3]."""
        square = (self.size, self.size)
        if self.framing == "whole":
            return np.asarray(image.resize(square, self.resample))
        short = self.size * 8 // 7
        width, height = (short * side // min(image.size) for side in image.size)
        left, top = round((width - self.size) / 2), round((height - self.size) / 2)
        # Resizing only the kept part spares a thin strip from being blown up first.
        x, y = image.width / width, image.height / height
        box = (left * x, top * y, (left + self.size) * x, (top + self.size) * y)
        if max(width, height) > 16 * short:
            return np.asarray(image.resize(square, self.resample, box))
        resized = image.resize((width, height), self.resample)
        return np.asarray(resized.crop((left, top, left + self.size, top + self.size)))
