"""Workflow files in an editor: their syntax errors, and a lens that runs them."""

from pathlib import Path

from lsprotocol import types

from cadre.lsp.ranges import TOP, whole_line
from cadre.runtime.runtime import Runtime
from cadre.workflows.protocol import LONGEST_SCRIPT, CheckScript

START = "cadre.workflow.start"


async def workflow_diagnostics(runtime: Runtime, path: Path, text: str) -> list[types.Diagnostic]:
    """Each call on a workflow file starts a process, so ask only when the text has changed."""
    if not runtime.workflows.saved.holds(path) or len(text) > LONGEST_SCRIPT:
        return []
    if not (problem := (await runtime.workflows.check(CheckScript(text))).problem):
        return []

    line = whole_line(problem.line - 1)
    severity = types.DiagnosticSeverity.Error
    return [types.Diagnostic(line, problem.message, severity, "invalid-script", source="cadre")]


def workflow_lenses(runtime: Runtime, path: Path, text: str) -> list[types.CodeLens]:
    """The lens runs the text that the user sees, saved or not."""
    if not runtime.workflows.saved.holds(path):
        return []
    run = types.Command("Run workflow", START, arguments=[{"name": path.stem, "script": text}])
    return [types.CodeLens(TOP, run)]
