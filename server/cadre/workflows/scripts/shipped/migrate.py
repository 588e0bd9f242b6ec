"""Apply one change to many files, with an agent and a write scope for each.

args: {"files": "src/**/*.py", "change": "Use pathlib, not os.path", "containing": "os.path",
"verify": "pytest -q"}. `files` is a glob or a list. `containing` and `verify` are optional.
"""

RESULT = {
    "type": "object",
    "properties": {
        "status": {"type": "string", "enum": ["changed", "unchanged", "failed"]},
        "note": {"type": "string"},
    },
    "required": ["status"],
}

if not (args.get("files") and args.get("change")):
    raise ValueError('Give the args {"files": GLOB, "change": WHAT_TO_DO}.')


async def needs_it(path):
    try:
        return args["containing"] in await read(path)
    except OSError as error:
        log(f"Skipped: {error}")
        return False


files = await glob(args["files"]) if isinstance(args["files"], str) else args["files"]
if args.get("containing"):
    needed = await pipeline(files, needs_it)
    files = [path for n, path in enumerate(files) if needed[n]]

phase("migrate")
results = await parallel(
    [
        agent(
            f"Make this change in {path}:\n\n{args['change']}\n\nOther agents are doing the same "
            "in other files, so change no other file, and expect the project's tests to fail for "
            "now. Put in `note` whatever the user must still do or know.",
            label=path,
            schema=RESULT,
            write_scopes=[path],
        )
        for path in files
    ]
)

summary = {"changed": [], "unchanged": [], "failed": [], "notes": {}}
for path, result in zip(files, results, strict=True):
    summary[result["status"] if result else "failed"].append(path)
    if result and result.get("note"):
        summary["notes"][path] = result["note"]

if args.get("verify"):
    phase("verify")
    checked = await run(args["verify"], idempotent=True)
    summary["verify"] = {"passed": checked["exit_code"] == 0, "output": checked["output"][-4000:]}

return summary
