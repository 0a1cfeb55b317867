"""Telling from its structure whether a file is a whole PNG, JPEG, GIF or WebP, and how large."""

from __future__ import annotations

import struct
import zlib

_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_JPEG_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
_INFLATE_STEP = 1 << 14


def inspect_file(data: bytes, most_pixels: int) -> tuple[str, int]:
    """The image's media type and its number of pixels. Raises if it is invalid or too large."""
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        kind, (width, height) = "png", struct.unpack_from(">II", data, 16)
    elif data.startswith(b"\xff\xd8\xff"):
        kind, (width, height) = "jpeg", _jpeg_size(data)
    elif data.startswith((b"GIF87a", b"GIF89a")):
        kind, (width, height) = "gif", _gif_size(data)
    else:
        _require(data.startswith(b"RIFF") and data[8:12] == b"WEBP")
        kind, (width, height) = "webp", _webp_size(data)
    _require(0 < width * height <= most_pixels)
    if kind == "png":
        _check_png(data, width, height)
    return f"image/{kind}", width * height


def _require(is_met: bool) -> None:
    if not is_met:
        raise ValueError("not an image that a model can take")


def _check_png(data: bytes, width: int, height: int) -> None:
    offset = 8
    name = b""
    compressed = bytearray()
    while name != b"IEND":
        length, name = struct.unpack_from(">I4s", data, offset)
        end = offset + 8 + length
        _require(struct.unpack_from(">I", data, end)[0] == zlib.crc32(data[offset + 4 : end]))
        if name == b"IDAT":
            compressed += data[offset + 8 : end]
        offset = end + 4
    least = width * height * data[24] * _PNG_CHANNELS[data[25]] // 8
    most = least + 4 * height + 16  # each row, of each interlaced pass, has a filter and padding
    inflater = zlib.decompressobj()
    size = 0
    for offset in range(0, len(compressed), _INFLATE_STEP):
        size += len(inflater.decompress(compressed[offset : offset + _INFLATE_STEP]))
        _require(size <= most)
    _require(inflater.eof and size > least)


def _jpeg_size(data: bytes) -> tuple[int, int]:
    offset = 2
    while (marker := data[offset + 1]) not in _JPEG_FRAME_MARKERS:
        _require(data[offset] == 0xFF)
        offset += 1 if marker == 0xFF else 2 + struct.unpack_from(">H", data, offset + 2)[0]
    data.index(b"\xff\xd9", data.index(b"\xff\xda", offset))  # raises unless a scan starts and ends
    height, width = struct.unpack_from(">HH", data, offset + 5)
    return width, height


def _gif_size(data: bytes) -> tuple[int, int]:
    """A frame may reach past the screen that the header declares."""
    width, height = struct.unpack_from("<HH", data, 6)
    offset = 13 + _gif_palette_bytes(data[10])
    frames = 0
    while data[offset] != ord(";"):
        if data[offset] == ord(","):
            left, top, across, down, flags = struct.unpack_from("<4HB", data, offset + 1)
            width = max(width, left + across)
            height = max(height, top + down)
            frames += 1
            offset += 11 + _gif_palette_bytes(flags)
        else:
            _require(data[offset] == ord("!"))
            offset += 2
        while data[offset]:
            offset += 1 + data[offset]
        offset += 1
    _require(frames > 0)
    return width, height


def _gif_palette_bytes(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0


def _webp_size(data: bytes) -> tuple[int, int]:
    _require(8 + int.from_bytes(data[4:8], "little") <= len(data))
    if data[12:16] == b"VP8X":
        return 1 + int.from_bytes(data[24:27], "little"), 1 + int.from_bytes(data[27:30], "little")
    if data[12:16] == b"VP8L":
        signature, bits = struct.unpack_from("<BI", data, 20)
        _require(signature == 0x2F)
        return 1 + (bits & 0x3FFF), 1 + (bits >> 14 & 0x3FFF)
    _require(data[12:16] == b"VP8 " and data[23:26] == b"\x9d\x01\x2a")
    width, height = struct.unpack_from("<HH", data, 26)
    return width & 0x3FFF, height & 0x3FFF
