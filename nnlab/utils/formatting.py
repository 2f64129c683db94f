"""Formatting numbers, durations and users' text for display."""

import math


def format_number(value: float | None, digits: int = 4) -> str:
    """Format `value` to `digits` significant digits. From 10**digits to 1e9, show every digit."""
    if value is None or math.isnan(value):
        return "n/a"
    if 10 ** min(digits, 4) <= abs(value) < 1e9 and (abs(value) >= 10**digits or value % 1 == 0):
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def format_duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.2f} s" if seconds < 1 else f"{seconds:.1f} s"
    minutes = round(seconds) // 60
    if minutes < 60:
        return f"{minutes} min {round(seconds) % 60} s"
    return f"{minutes // 60} h {minutes % 60} min"


def format_count(number: int, noun: str) -> str:
    plural = "" if number == 1 else "es" if noun.endswith(("s", "tch")) else "s"
    return f"{number:,} {noun}{plural}"


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that a label cannot inject terminal escape sequences."""
    if text.isprintable():
        return text
    return "".join(map(_escape_character, text))


def escape_multiline_text(text: str) -> str:
    """Like `escape_control_characters`, but newlines are kept."""
    return "\n".join(map(escape_control_characters, text.split("\n")))


def _escape_character(character: str) -> str:
    if character.isprintable():
        return character
    if "\udc80" <= character <= "\udcff":  # a byte of a file name that is not valid UTF-8
        return f"\\x{ord(character) - 0xDC00:02x}"
    return " " if character == "\xa0" else ascii(character)[1:-1]
