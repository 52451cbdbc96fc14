"""Draws the boxes of detected objects on their picture."""

import colorsys
import io
import zlib
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from zoo._core.errors import ZooError
from zoo._core.files import check_outputs, write_atomically
from zoo.inference.detector import Detection

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


def check_output(output: Path, picture: Any) -> None:
    if output.suffix.lower() not in _FORMATS:
        raise ZooError(f"{output}: the name must end in one of {', '.join(_FORMATS)}")
    check_outputs({str(output): output}, [("the picture itself", picture)])


def with_boxes(image: Image.Image, size: tuple[int, int], objects: list[Detection]) -> Image.Image:
    """Draws on a copy of `image`. Boxes are in pixels of the original `size`, before scaling."""
    image = image.copy()
    scale = image.width / size[0]
    pen = ImageDraw.Draw(image)
    height = max(max(image.size) // 50, 11)  # of the font
    font = ImageFont.load_default(height)
    for label, score, box in reversed(objects):  # The best scores are drawn on top.
        left, top, right, bottom = (x * scale for x in box)
        hue = zlib.crc32(label.encode()) % 360 / 360
        colour = tuple(round(255 * x) for x in colorsys.hsv_to_rgb(hue, 0.9, 0.7))
        pen.rectangle((left, top, right, bottom), outline=colour, width=height // 5)
        text = f" {' '.join(label.split())} {score:.2f} "
        corner = (max(min(left, image.width - font.getlength(text)), 0), max(top - 1.2 * height, 0))
        ends = (corner[0] + font.getlength(text), corner[1] + 1.2 * height)
        pen.rectangle((corner, ends), fill=colour)
        pen.text(corner, text, fill="white", font=font)
    return image


def encoded(image: Image.Image, suffix: str) -> bytes:
    image.save(content := io.BytesIO(), _FORMATS[suffix.lower()], quality=90, icc_profile=None)
    return content.getvalue()


def save(image: Image.Image, output: Path) -> None:
    write_atomically(output, encoded(image, output.suffix))
