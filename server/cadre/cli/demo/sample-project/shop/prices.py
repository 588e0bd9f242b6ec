"""Prices are whole cents, so that they add up exactly."""


def parse(text: str) -> int:
    """'4.50' is 450 cents."""
    return int(text.replace(".", ""))


def discounted(cents: int, percent: int) -> int:
    """Rounds in the customer's favour."""
    return cents * (100 - percent) // 100


def show(cents: int) -> str:
    """450 cents are '$4.50'."""
    return f"${cents // 100}.{cents % 100}"
