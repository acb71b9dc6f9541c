"""Reads and writes durations such as 1h30m."""

import re


def parse_minutes(text: str) -> int:
    match = re.fullmatch(r"(?:(\d+)h)?(?:(\d+)m)?", text.strip())
    if not match or not match[0]:
        raise ValueError(f"{text!r} is not a duration; write it like 2h, 45m or 1h30m")
    return int(match[1] or 0) * 60 + int(match[2] or 0)


def format_minutes(minutes: int) -> str:
    return f"{minutes // 60}h{minutes % 60:02}m"
