"""Who is changing the checkout."""

from attrs import frozen


@frozen
class Writer:
    session_id: str
    label: str
    path: str
    """The session ids from its root down to itself, each followed by a slash."""


class Pause(Exception):
    """The agent must stop, resumably, before this call has any effect. The call stays open."""
