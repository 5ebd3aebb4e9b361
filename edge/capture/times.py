"""When a file's picture was taken."""

import re
from datetime import datetime, timezone, tzinfo
from pathlib import Path

# 2020-07-08_10-48-38, IMG_20200708_104838, PXL_20200708_104838123, "2020-07-08 at 10.48.38", EXIF's own form
_STAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)"
    r"(?:(?:[-_T ]{1,2}| at )?([01]\d|2[0-3]|\d(?=[.:h]))[-_.:h]?([0-5]\d)"
    r"(?:[-_.:m]?([0-5]\d)(?:\.\d+|\d{3})?)?)?(?!\d)"
    r"(Z(?![A-Za-z])|[-+]\d\d:\d\d|\+\d{4}(?!\d)|\s?[AP]M(?![A-Za-z]))?"
)


def parse_time(text: str, zone: tzinfo | None) -> float | None:
    """The first timestamp in the text, in Unix seconds. With no offset it is in `zone`, or else local."""
    for found in _STAMP.finditer(text):
        year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
        suffix, stamp_zone = (found[7] or "").strip(), zone
        try:
            if found[4] is None:
                hour = 12  # a bare date keeps its day in any nearby time zone
            elif suffix in ("AM", "PM"):
                hour = hour % 12 + (12 if suffix == "PM" else 0)
            elif suffix:
                stamp_zone = timezone.utc if suffix == "Z" else datetime.strptime(suffix, "%z").tzinfo
            return datetime(year, month, day, hour, minute, second, tzinfo=stamp_zone).timestamp()
        except (OSError, ValueError):
            continue
    return None


def file_time(path: Path, recorded: str, zone: tzinfo | None) -> tuple[float, bool]:
    """The time recorded inside the file, else in its name, else the file's own; and whether to doubt it."""
    for text in (recorded, path.stem):
        if (time := parse_time(text, zone)) is not None:
            return time, False
    return path.stat().st_mtime, True
