"""The `[endpoints.NAME]` tables: where models are served."""

from typing import Literal

from attrs import frozen

from cadre.wire.fields import Positive


@frozen
class Endpoint:
    api: Literal["chat", "responses", "messages"]
    base_url: str
    api_key_env: str | None = None
    context_window: Positive | None = None
