"""The `cadre` command: its arguments and help. Each command imports its work when it is called."""

import sys
from pathlib import Path
from typing import Any

import click

from cadre import __version__
from cadre.cli import arguments
from cadre.cli.loading import importing

SANDBOX_MODES = ("read-only", "workspace-write", "full-access")

id_argument = click.argument("id", type=arguments.identifier)
paths_argument = click.argument("paths", nargs=-1, type=click.Path(readable=False))
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
model_option = click.option("--model", metavar="ENDPOINT/MODEL", help="Instead of the config's.")
provider_option = click.option(
    "--provider", metavar="NAME", help="An external agent to do the work."
)
sandbox_option = click.option(
    "--sandbox", type=click.Choice(SANDBOX_MODES), help="What agents may change."
)
budget_option = click.option(
    "--budget",
    type=arguments.budget,
    metavar="TOTAL",
    help="The most to spend in all: tokens, as 500k, or dollars, as '$2'.",
)
clean_only_option = click.option(
    "--clean-only", is_flag=True, help="Leave out files that conflict."
)
branch_option = click.option(
    "--this-branch", is_flag=True, help="Go on although the work was done on another git branch."
)


class LiteralGroup(click.Group):
    """On Windows, click would expand `*` and `$NAME` in a prompt, and so send a key to a model."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        options["windows_expand_args"] = False
        return super().main(*arguments, **options)


@click.group(
    cls=LiteralGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="cadre %(version)s")
def main() -> None:
    """Runs a team of LLM coding agents in one checkout.

    New here? Try `cadre demo`, which needs no key. For an ID, its first few characters will do.

    The exit code is 0 if the work completed, 1 if it did not or some agents failed, and 2 for bad
    usage or config.
    """
    for stream in filter(None, (sys.stdout, sys.stderr)):  # Windows gives pipes an old code page.
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]


@main.command()
@click.option("--stdio", is_flag=True, help="Accepted because some editors pass it.")
def serve(stdio: bool) -> None:
    """Run the language server on standard input and output."""
    with importing(to_ask_a_model=True):
        from cadre.lsp.server import serve
    sys.exit(serve())


@main.command()
@click.argument("prompt", type=arguments.text)
@click.option("--team", is_flag=True, help="Let the agent lead teammates who share a task board.")
@click.option("--agent", metavar="NAME", help="A kind of agent: reviewer, explorer or your own.")
@provider_option
@click.option(
    "--worktree", is_flag=True, help="Work in a copy of the checkout, until you apply it."
)
@model_option
@sandbox_option
@budget_option
@json_option
def run(prompt: str, provider: str | None, worktree: bool, as_json: bool, **options: Any) -> None:
    """Give a new agent a task, and print its answer.

    Put the PROMPT in quotes, or give - to read it from standard input. Ctrl-C stops the work so
    that it can be resumed.
    """
    with importing(to_ask_a_model=True):
        from cadre.cli.work import delegate, run
    if not (provider or worktree):
        run(prompt, options, as_json)
    if options.pop("team"):
        raise click.UsageError("--team cannot be combined with --provider or --worktree.")
    isolation = "worktree" if worktree else None
    delegate({"prompt": prompt, "provider": provider, "isolation": isolation, **options}, as_json)


@main.command()
@id_argument
@click.argument("text", type=arguments.text)
@json_option
def send(id: str, text: str, as_json: bool) -> None:
    """Say something to an agent, and print its answer.

    If it is at work in another window or terminal, this returns once the message is stored. A TEXT
    of - is read from standard input.
    """
    with importing(to_ask_a_model=True):
        from cadre.cli.work import send
    send(id, text, as_json)


@main.command()
@id_argument
@budget_option
@click.option("--retry-failed", is_flag=True, help="For a run: try its failed agents again.")
@click.option("--script", type=arguments.script, metavar="FILE", help="For a run: a mended script.")
@branch_option
@json_option
def resume(
    id: str, budget: Any, retry_failed: bool, script: str | None, this_branch: bool, as_json: bool
) -> None:
    """Go on with a session or a run that was cut short."""
    with importing(to_ask_a_model=True):
        from cadre.cli.work import resume
    params = {"budget": budget, "confirmBranch": this_branch}
    resume(id, params, {"retryFailed": retry_failed, "script": script}, as_json)


@main.command()
@click.argument("file", type=arguments.workflow)
@click.option("--args", type=arguments.json_value, metavar="JSON", help="The script's `args`.")
@provider_option
@model_option
@sandbox_option
@budget_option
@json_option
def workflow(
    file: dict[str, str], args: Any, provider: Any, budget: Any, as_json: bool, **root: Any
) -> None:
    """Run a workflow script, and print its value.

    FILE may also be the name of a saved workflow: review, migrate, fix, or one of your own in
    .agents/workflows/.
    """
    with importing(to_ask_a_model=True):
        from cadre.cli.work import start_run
    params = {**file, "args": args, "provider": provider, "budget": budget}
    start_run("workflow/start", params, root, as_json)


@main.command()
@click.argument("objective", type=arguments.text)
@click.option("--verify", metavar="COMMAND", help="It is complete only when this exits 0.")
@click.option("--max-rounds", type=click.IntRange(min=1), metavar="N", help="Stop after so many.")
@model_option
@sandbox_option
@budget_option
@json_option
def ralph(
    objective: str, verify: Any, max_rounds: Any, budget: Any, as_json: bool, **root: Any
) -> None:
    """Give one objective to fresh agents until it is met."""
    with importing(to_ask_a_model=True):
        from cadre.cli.work import start_run
    params = {"objective": objective, "verify": verify, "maxRounds": max_rounds, "budget": budget}
    start_run("ralph/start", params, root, as_json)


@main.command("list")
@click.argument("id", type=arguments.identifier, required=False)
@click.option("--all", "everything", is_flag=True, help="Not only the newest 20.")
@json_option
def list_work(id: str | None, everything: bool, as_json: bool) -> None:
    """List the work in this workspace, or all the agents under one."""
    with importing():
        from cadre.cli.listing import list_work
    list_work(id, everything, as_json)


@main.command()
@id_argument
@click.option("--follow", "-f", is_flag=True, help="Keep printing for as long as it works.")
@json_option
def log(id: str, follow: bool, as_json: bool) -> None:
    """Print an agent's transcript, or a run's log."""
    with importing():
        from cadre.cli.records import log
    log(id, follow, as_json)


@main.command()
@id_argument
@json_option
def stop(id: str, as_json: bool) -> None:
    """Stop a session or a run, wherever it works."""
    with importing():
        from cadre.cli.records import stop
    stop(id, as_json)


@main.command()
@id_argument
@click.option("--discard", is_flag=True, help="Also give up changes that wait in its worktrees.")
@json_option
def delete(id: str, discard: bool, as_json: bool) -> None:
    """Remove all that is stored for a session or a run.

    Its agents' changes to your files stay, and can no longer be reverted.
    """
    with importing():
        from cadre.cli.records import delete
    delete(id, discard, as_json)


@main.command("gc")
@click.option(
    "--older-than",
    "days",
    type=click.FloatRange(min=0),
    metavar="DAYS",
    help="How long it must have been left alone; 30 if not given.",
)
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@json_option
def collect(days: float | None, dry_run: bool, as_json: bool) -> None:
    """Delete old finished work, never what could be resumed."""
    with importing():
        from cadre.cli.records import collect
    collect(days, dry_run, as_json)


@main.command()
@id_argument
@paths_argument
@json_option
def diff(id: str, paths: tuple[str, ...], as_json: bool) -> None:
    """Print the changes of an agent and those under it, as a patch."""
    with importing():
        from cadre.cli.changes import diff
    diff(id, paths, as_json)


@main.command()
@id_argument
@paths_argument
@clean_only_option
@branch_option
@json_option
def apply(
    id: str, paths: tuple[str, ...], clean_only: bool, this_branch: bool, as_json: bool
) -> None:
    """Merge an isolated agent's changes into your checkout."""
    with importing():
        from cadre.cli.changes import apply
    apply(id, paths, {"cleanOnly": clean_only, "confirmed": this_branch}, as_json)


@main.command()
@id_argument
@paths_argument
@click.option("--undo", is_flag=True, help="Bring back what its last revert took away.")
@clean_only_option
@branch_option
@json_option
def revert(
    id: str, paths: tuple[str, ...], undo: bool, clean_only: bool, this_branch: bool, as_json: bool
) -> None:
    """Take back an agent's changes, and keep everyone else's."""
    if undo and paths:
        raise click.UsageError("--undo brings back the whole of the last revert. Give no paths.")
    with importing():
        from cadre.cli.changes import revert
    revert(id, paths, undo, {"cleanOnly": clean_only, "confirmed": this_branch}, as_json)


@main.command()
@model_option
@json_option
def doctor(model: str | None, as_json: bool) -> None:
    """Check the config, model, key, sandbox and database.

    It sends the model one short request.
    """
    with importing():
        from cadre.cli.doctor import doctor
    doctor(model, as_json)


@main.command()
@click.option("--model", metavar="ENDPOINT/MODEL", help="Use a real model instead.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the project in this folder, not in a temporary one.",
)
@click.option("--serve", is_flag=True, help="Only set the scene, for an editor to play it.")
def demo(model: str | None, folder: Path | None, serve: bool) -> None:
    """Watch a team mend a sample project. It needs no key."""
    if model and serve:
        raise click.UsageError("--serve offers the scripted model. Leave --model out.")
    with importing():
        from cadre.cli.demo import story
        from cadre.cli.workspace import exit_after
    if model:
        exit_after(lambda: story.with_model(folder, model))
    exit_after(lambda: story.for_an_editor(folder) if serve else story.with_script(folder))
