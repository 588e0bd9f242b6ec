"""What `Annotated` may say about a field: a string describes it, and `Within` bounds it."""

from typing import Annotated, Any, TypeAlias

from msgspec import Struct


class Within(Struct, frozen=True):
    """Inclusive bounds on a number, or on the length of a string or a list."""

    least: float = 0
    most: float = 2**53

    def check(self, value: Any) -> None:
        if isinstance(value, int | float):
            size, unit = value, ""
        else:
            size, unit = len(value), " characters" if isinstance(value, str) else " items"

        if not size >= self.least:  # Written so that NaN fails.
            empty = unit and size == 0
            raise ValueError("must not be empty" if empty else f"must be at least {self.least:,}")
        if size > self.most:
            raise ValueError(f"must be at most {self.most:,}{unit}")


class NoParams(Struct, frozen=True):
    pass


Json: TypeAlias = Any
Count: TypeAlias = Annotated[int, Within(0)]
Positive: TypeAlias = Annotated[int, Within(1)]
Seconds: TypeAlias = Annotated[float, Within(0.1, 86_400)]
Name: TypeAlias = Annotated[str, Within(1, 200)]
Text: TypeAlias = Annotated[str, Within(1, 4_000_000)]
