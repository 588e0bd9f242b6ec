"""The table of operations that requests, commands and the CLI all call."""

import re
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_type_hints

import anyio
from msgspec import Struct

from cadre.checkout.writers import Pause
from cadre.errors import Code, Refusal, StoreFailure
from cadre.wire.codec import camel
from cadre.wire.fields import Json

if TYPE_CHECKING:
    from cadre.runtime.runtime import Runtime

STARTS_WORK = re.compile(r"/(create|send|resume|run|start|spawn|configure)|^model/")
"""These operations are refused while the config is broken."""
MAY_CLAIM = ("subagent/startJob", "subagent/startContinuable", "task/update")
"""These are answered once a change to the claimed files can be told from what was there."""


class Operation(Struct, frozen=True, dict=True):
    """An async method with one record for its params. Its annotations are its protocol."""

    method: Callable[[Any], Awaitable[Any]]
    before: Callable[[], object] | None = None
    after: Callable[[], Awaitable[object]] | None = None

    @cached_property
    def types(self) -> tuple[Any, Any]:
        """Of its params, and of its result."""
        params, result = get_type_hints(self.method).values()
        return params, result

    async def call(self, params: Json) -> Json:
        # Lua editors cannot tell an empty object from an empty list.
        parsed = camel.parse({} if params in (None, []) else params, self.types[0])
        if self.before:
            self.before()
        await anyio.lowlevel.checkpoint_if_cancelled()
        try:
            result = await self.method(parsed)
            if self.after:
                with anyio.CancelScope(shield=True):
                    await self.after()
            return camel.dump(result)
        except StoreFailure as failure:
            raise Refusal(Code.STORE_FAILED, str(failure)) from failure
        except Pause as pause:
            raise Refusal(Code.INVALID_STATE, str(pause).strip()) from None


def operations_of(runtime: "Runtime") -> dict[str, Operation]:
    control, views, children = runtime.control, runtime.views, runtime.children
    methods: dict[str, Callable[[Any], Awaitable[Any]]] = {
        "session/create": control.create,
        "session/get": views.get,
        "session/wait": control.wait,
        "session/list": views.list_sessions,
        "session/events": views.list_events,
        "session/pending": views.pending,
        "session/send": control.send,
        "session/interrupt": control.interrupt,
        "session/stop": control.stop,
        "session/resume": control.resume,
        "session/configure": control.configure,
        "session/delete": control.delete,
        "session/watch": runtime.output.watch,
        "session/unwatch": runtime.output.unwatch,
        "session/transcript": runtime.transcripts.open,
        "content/get": views.content,
        "subagent/run": children.run,
        "subagent/startJob": children.start_job,
        "subagent/startContinuable": children.start_continuable,
        "job/wait": children.wait_for_job,
        "job/cancel": children.cancel_job,
        "job/list": children.list_jobs,
        "approval/list": runtime.approvals.list,
        "approval/answer": runtime.approvals.answer,
        "workspace/describe": runtime.choices.describe,
        "workspace/gc": runtime.retention.collect,
        "model/list": runtime.choices.list_models,
        **runtime.workflows.operations(),
        **runtime.teams.operations(),
        **runtime.mcp.operations(),
        **runtime.checkout.operations(),
    }
    return {
        name: Operation(
            method,
            before=runtime.settings.checked if STARTS_WORK.search(name) else None,
            after=runtime.checkout.take_baseline if name in MAY_CLAIM else None,
        )
        for name, method in methods.items()
    }
