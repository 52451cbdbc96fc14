"""Decodes a picture's bytes to upright RGB in TensorFlow ops, which must not raise on any input."""

import tensorflow as tf

from zoo.export.graph import base

MOST_PIXELS = 64_000_000  # The server needs 16 bytes a pixel while it scales a picture.
_UNKNOWN, _DAMAGED = "not a JPEG, PNG or WebP picture", "the picture is damaged"
# The bytes of EXIF's orientation entry that precede its value's low byte: big- and little-endian.
_ORIENTATIONS = (b"\x01\x12\0\x03\0\0\0\x01\0", b"\x12\x01\x03\0\x01\0\0\0")


def decode(content: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns uint8 `[height, width, 3]` (one pixel unless the status is `ok`) and a status."""
    head = tf.strings.substr(content + bytes(32), 0, 32)
    numbers = tf.cast(tf.io.decode_raw(head, tf.uint8), tf.int64)
    is_jpeg, is_png, is_webp = (
        tf.strings.substr(head, at, len(mark)) == mark
        for at, mark in ((0, b"\xff\xd8\xff"), (0, b"\x89PNG"), (8, b"WEBP"))
    )
    _, jpeg = _attempt(tf.image.extract_jpeg_shape, content, tf.zeros([3], tf.int32))
    png = [_number(numbers[at : at + 4][::-1]) for at in (16, 20)]
    sides = tf.where(is_jpeg, tf.cast(jpeg[:2], tf.int64), tf.where(is_png, png, _webp(numbers)))
    status = base.first_status(
        (content == b"", base.EMPTY),
        (~(is_jpeg | is_png | is_webp), _UNKNOWN),
        (tf.reduce_prod(tf.cast(sides, tf.float64)) > MOST_PIXELS, f"over {MOST_PIXELS:,} pixels"),
    )

    def pixels(content: tf.Tensor) -> tf.Tensor:
        def starts(mark: bytes) -> tf.Tensor:
            return tf.strings.substr(content, 0, 1) == mark

        def jpeg() -> tf.Tensor:
            return tf.io.decode_jpeg(content, 3, dct_method="INTEGER_ACCURATE")

        def png() -> tf.Tensor:
            return _on_white(tf.io.decode_png(content, 4))

        def webp() -> tf.Tensor:  # This decoder returns only the channels that the file has.
            image = tf.io.decode_image(content, expand_animations=False)
            return tf.cond(tf.shape(image)[2] == 4, lambda: _on_white(image), lambda: image)

        image = tf.case([(starts(b"\xff"), jpeg), (starts(b"\x89"), png)], webp)
        return tf.ensure_shape(image, [None, None, 3])

    allowed = tf.where(status == base.OK, content, b"")
    is_read, image = _attempt(pixels, allowed, tf.zeros([1, 1, 3], tf.uint8))
    return _upright(image, content), tf.where((status == base.OK) & ~is_read, _DAMAGED, status)


def _on_white(image: tf.Tensor) -> tf.Tensor:
    colours, alpha = (tf.cast(x, tf.float32) for x in (image[..., :3], image[..., 3:]))
    return tf.cast(tf.round(255 + (colours - 255) * alpha / 255), tf.uint8)


def _attempt(function: object, content: tf.Tensor, otherwise: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Returns whether `function(content)` succeeds, and its result or `otherwise`. It runs in a
    `tf.data.Dataset`, because nothing else in a graph can catch an op's error."""
    results = tf.data.Dataset.from_tensors(content).map(function).ignore_errors()
    return results.reduce((False, otherwise), lambda _, result: (True, result))


def _number(digits: tf.Tensor) -> tf.Tensor:
    """Reads an integer from its little-endian bytes."""
    return tf.reduce_sum(digits * 256 ** tf.range(tf.size(digits, tf.int64)))


def _webp(head: tf.Tensor) -> tf.Tensor:
    """Returns a WebP's width and height from its first chunk: extended, lossless or lossy."""
    packed = _number(head[21:25])
    extended = [_number(head[at : at + 3]) + 1 for at in (24, 27)]
    lossless = [packed % 2**14 + 1, packed // 2**14 % 2**14 + 1]
    lossy = [_number(head[at : at + 2]) % 2**14 for at in (26, 28)]
    return tf.where(head[15] == ord("X"), extended, tf.where(head[15] == ord("L"), lossless, lossy))


def _upright(image: tf.Tensor, content: tf.Tensor) -> tf.Tensor:
    """Applies the first EXIF orientation entry. Any later entry belongs to the thumbnail."""
    halves = [tf.strings.split(content + x + b"\x01", x, maxsplit=1) for x in _ORIENTATIONS]
    first, second = (tf.strings.length(parts[0]) for parts in halves)
    rest = tf.where(first < second, halves[0][1], halves[1][1])
    orientation = tf.cast(tf.io.decode_raw(tf.strings.substr(rest, 0, 1), tf.uint8)[0], tf.int32)

    def among(*values: int) -> tf.Tensor:
        return tf.reduce_any(orientation == values)

    image = tf.cond(among(5, 6, 7, 8), lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    return tf.reverse(image, tf.where([among(3, 4, 7, 8), among(2, 3, 6, 7)])[:, 0])
