"""Numbers and text as the terminal and the pages show them."""

import re

MISSING = "–"
# A terminal would obey these, and the last ones reorder the rest of a line.
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """With each control character but the tab and the line feed written as its escape, such as `\\x1b`."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def percent(share: float | None, decimals: int = 1) -> str:
    """Never rounds to 0% or 100% a share that isn't."""
    if share is None:
        return MISSING
    text, step = f"{share:.{decimals}%}", 0.01 / 10**decimals
    if 0 < share < 1 and float(text[:-1]) in (0, 100):
        return f"<{step:.{decimals}%}" if share < 0.5 else f">{1 - step:.{decimals}%}"
    return text


def count(number: float | None) -> str:
    """Expected counts, from exact chances, keep a decimal."""
    if number is None:
        return MISSING
    return f"{number:,}" if isinstance(number, int) else f"{number:,.1f}"


def counted(number: float, one: str, several: str | None = None) -> str:
    """Such as "1 chat" or "2 chats"."""
    return f"{count(number)} {one if number == 1 else several or f'{one}s'}"


def points(difference: float) -> str:
    """A difference of two shares in percentage points, with its sign and without its unit."""
    return f"{100 * difference:+z.1f}".replace("-", "−")


def p_value(p: float) -> str:
    """Never rounds to 0.05 a value that is on either side of it."""
    if p < 0.001:
        return "p < 0.001"
    return "p = " + next((text for figures in range(2, 7) if (text := f"{p:.{figures}g}") != "0.05"), "0.05")


def measured(value: float | None) -> str:
    """Four figures, for a number whose size differs from model to model."""
    if value is None:
        return MISSING
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.4g}"


def strength(value: float) -> str:
    return f"{value:.12g}"


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def file_name(text: str) -> str:
    """Safe in a path and a URL. Minus signs are spelled out, so that strengths 1 and -1 stay apart."""
    return "-".join(re.findall(r"[a-z0-9]+(?:\.[0-9]+)?", re.sub(r" -(?=\d)", " minus ", text.lower())))[-100:]
