"""What the customer takes home."""

from shop import prices


def receipt(items: dict[str, str], discount: int = 0) -> list[str]:
    """A line for each item and its price, then one for the total."""
    cents = {name: prices.parse(price) for name, price in items.items()}
    lines = [f"{name}: {prices.show(price)}" for name, price in cents.items()]
    total = 0
    return [*lines, f"Total: {prices.show(total)}"]
