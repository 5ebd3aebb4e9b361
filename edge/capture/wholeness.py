"""Whether all of a photo is there. Decoders fill in what is missing, and its insects would go uncounted.

A copy over a network share takes its full size at once, and holds zeros wherever it has not arrived yet.
"""

_HOLE = bytes(512)  # a disk's smallest block
_START, _END = b"\xff\xd8", b"\xff\xd9"
_HUFFMAN_TABLES, _PROGRESSIVE, _SCAN = 0xC4, 0xC2, 0xDA


def is_whole(content: bytes, form: str) -> bool:
    """For a photo in the format that Pillow calls `form`."""
    if form == "JPEG":
        return is_whole_jpeg(content)
    if form == "PNG":
        return content.rfind(b"IEND") >= 0
    # Where pixels are stored as they are, zeros are black.
    return form not in ("WEBP", "HEIF", "AVIF") or not content.endswith(8 * _HOLE)


def is_whole_jpeg(content: bytes) -> bool:
    """Whatever follows its end is no part of it: a second picture, a maker's trailer, or padding."""
    at, has_flat_zeros, is_progressive = len(_START), True, False
    # Segment by segment, since a thumbnail in one of them has an end of its own.
    while 0 <= (at := content.find(b"\xff", at)) < len(content) - 4 and (marker := content[at + 1]) != _SCAN:
        if marker in (0x00, 0xFF):
            at += 1
            continue
        following = at + 2 + int.from_bytes(content[at + 2 : at + 4], "big")
        is_progressive |= marker == _PROGRESSIVE
        if marker == _HUFFMAN_TABLES:
            has_flat_zeros &= _zeros_are_flat(content[at + 4 : following])
        at = following
    if at < 0 or (end := content.find(_END, at)) < 0:
        return False
    if has_flat_zeros or is_progressive or (hole := content.find(_HOLE, at, end)) < 0:
        return True
    return not content[hole:end].strip(b"\0\xff")  # some cameras pad before the end


def _zeros_are_flat(tables: bytes) -> bool:
    """Whether each table's code of all zeros means "no detail", so that a plain area is a run of zeros."""
    while len(tables) > 17:
        if tables[17]:
            return False
        tables = tables[17 + sum(tables[1:17]) :]
    return True
