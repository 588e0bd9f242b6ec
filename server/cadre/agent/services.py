"""What every agent of a workspace shares."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias

from msgspec import Struct

from cadre.agent.budgets import Budgets
from cadre.agent.definitions import Definitions
from cadre.agent.drafts import Drafts
from cadre.agent.header import Header
from cadre.agent.inbox import Inbox
from cadre.agent.log import Log
from cadre.agent.permissions import Permissions
from cadre.agent.sessions import Sessions
from cadre.checkout.access import Access
from cadre.config.settings import Settings
from cadre.models.catalog import Models
from cadre.store.database import Store
from cadre.store.holds import Holds
from cadre.tools.tool import Tool


class Preset(Struct, frozen=True):
    """A session's instructions and tools as composed now, before its persona and filter."""

    system: str
    tools: Sequence[Tool[Any]]
    """A later tool replaces an earlier one of the same name."""


ToolSet: TypeAlias = Callable[[Header], Awaitable[Preset]]
"""It is handed down from above."""


class Services(Struct, frozen=True):
    access: Access
    settings: Settings
    store: Store
    holds: Holds
    models: Models
    sessions: Sessions
    log: Log
    inbox: Inbox
    budgets: Budgets
    permissions: Permissions
    definitions: Definitions
    drafts: Drafts


def services_for(access: Access, settings: Settings) -> Services:
    store = Store(access.root)
    return Services(
        access=access,
        settings=settings,
        store=store,
        holds=Holds(store),
        models=Models(settings),
        sessions=Sessions(store),
        log=Log(store),
        inbox=Inbox(store),
        budgets=Budgets(store),
        permissions=Permissions(access.root, settings),
        definitions=Definitions(access, settings),
        drafts=Drafts(store),
    )
