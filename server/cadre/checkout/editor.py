"""What the checkout may ask of the user's editor, when there is one."""

from typing import Protocol


class Editor(Protocol):
    async def edit(self, file: str, version: int, old: str, new: str) -> bool:
        """Changes an open document's text, unless it is no longer at this version."""

    async def choose(self, question: str, *choices: str) -> str | None: ...

    def warn(self, message: str) -> None: ...
