"""Reads pictures as a viewer shows them: upright, in RGB, and white where transparent."""

import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from zoo._core.errors import ZooError, first_line

# A path, a file's bytes, a binary file, Pillow's image, or bytes in an array [height, width, ...].
Picture: TypeAlias = str | Path | bytes | IO[bytes] | Image.Image | np.ndarray

MOST_PIXELS = 250_000_000
_FORMATS = ("JPEG", "PNG", "WEBP")  # Pillow hands some others to further programs.


class Upright(NamedTuple):
    """`image` may have been decoded at a fraction of `size`, the picture's width and height."""

    image: Image.Image
    size: tuple[int, int]


def read_picture(picture: Picture, enough: int | None = None) -> Upright:
    """Reads a picture. A JPEG may be decoded smaller, which is faster, down to `enough` a side."""
    with _named_errors(name_of(picture)):
        image = _opened(picture)
        width, height = image.size
        if not 0 < width * height <= MOST_PIXELS:
            raise ZooError(f"it is {width} by {height}; the limit is {MOST_PIXELS:,} pixels")
        if enough and image is not picture:
            image.draft(None, (enough, enough))
        image.load()
        is_turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        upright = _in_rgb(ImageOps.exif_transpose(image))
    return Upright(upright, (height, width) if is_turned else (width, height))


def name_of(picture: Picture) -> str:
    return str(picture) if isinstance(picture, str | Path) else "the picture"


def _opened(picture: Picture) -> Image.Image:
    if isinstance(picture, Image.Image):
        return picture
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8:
            raise ZooError(f"an array must hold uint8, not {picture.dtype}")
        return Image.fromarray(picture)
    source: Any = sys.stdin.buffer.read() if str(picture) == "-" else picture
    source = io.BytesIO(source) if isinstance(source, bytes) else source
    usual = Image.MAX_IMAGE_PIXELS
    Image.MAX_IMAGE_PIXELS = None  # Photos from phones exceed Pillow's limit.
    try:
        return Image.open(source, formats=_FORMATS)
    finally:
        Image.MAX_IMAGE_PIXELS = usual


def _in_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype("uint8"))
    if not image.has_transparency_data:
        return image.convert("RGB")
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


@contextlib.contextmanager
def _named_errors(name: str) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise ZooError(f"{name}: not a JPEG, PNG or WebP picture; save it as one") from None
    except ZooError as error:
        raise ZooError(f"{name}: {error}") from None
    except (OSError, ValueError, SyntaxError, TypeError) as error:  # Pillow raises all of these.
        cause = getattr(error, "strerror", None) or f"it is damaged ({first_line(error)})"
        raise ZooError(f"{name}: {cause}") from None
