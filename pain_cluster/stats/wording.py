"""Numbers as the terminal and the pages show them."""

MISSING = "–"


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100% a share that isn't."""
    if share is None:
        return MISSING
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def count(number: float | None) -> str:
    """Expected counts, from exact chances, keep a decimal."""
    if number is None:
        return MISSING
    return f"{number:,}" if isinstance(number, int) else f"{number:,.1f}"


def strength(value: float) -> str:
    return f"{value:.12g}"
