"""Agent, skill and MCP files in an editor: what is wrong with them, on its line."""

from anyio.to_thread import run_sync
from lsprotocol import types

from cadre.agent.definitions.files import agent_files
from cadre.agent.skills import skill_files
from cadre.lsp.ranges import whole_line
from cadre.runtime.runtime import Runtime
from cadre.tools.mcp.declarations import server_files
from cadre.tools.setup_files import Problem
from cadre.wire.text import printable


class AgentFiles:
    def __init__(self, runtime: Runtime) -> None:
        access = runtime.access
        self._root, self._buffers = access.root, runtime.checkout.buffers
        self._kinds = (
            agent_files(access, runtime.settings),
            skill_files(access),
            server_files(access),
        )

    async def diagnostics(self) -> dict[str, list[types.Diagnostic]]:
        """By workspace file. Errors show for every file, and warnings for those that are open."""
        texts = {self._root / file: open.text for file, open in self._buffers.documents.items()}
        kinds = await run_sync(lambda: [kind.read(texts) for kind in self._kinds])
        found = {
            path.relative_to(self._root).as_posix(): [
                _diagnostic(problem)
                for problem in parsed.problems
                if problem.is_error or path in texts
            ]
            for files in kinds
            for path, parsed in files.items()
            if parsed.problems and path.is_relative_to(self._root)
        }
        return {file: diagnostics for file, diagnostics in found.items() if diagnostics}


def _diagnostic(problem: Problem) -> types.Diagnostic:
    line = whole_line(problem.line - 1)
    severities = types.DiagnosticSeverity
    severity = severities.Error if problem.is_error else severities.Warning
    message = printable(problem.message)
    return types.Diagnostic(line, message, severity, "agent-file", source="cadre")
