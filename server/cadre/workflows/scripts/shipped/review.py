"""Review the changed files in parallel, and merge the findings.

args: {"base": "HEAD", "files": ["src/app.py"], "focus": "error handling"}, all optional.
Without `files`, it takes what differs from `base`, new files included.
"""

FINDINGS = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {
            "line": {"type": "integer"},
            "severity": {"type": "string", "enum": ["high", "medium", "low"]},
            "problem": {"type": "string"},
            "fix": {"type": "string"},
        },
        "required": ["line", "severity", "problem"],
    },
}


def quoted(text):
    return "'" + text.replace("'", "'\\''") + "'"


base = quoted(args.get("base", "HEAD"))
focus = f" Look above all at: {args['focus']}" if args.get("focus") else ""


async def git_lines(command):
    listed = await run(f"git -c core.quotePath=false {command}", idempotent=True)
    if listed["exit_code"] != 0:
        raise RuntimeError(f"git failed, so give `files` in the args. {listed['output'][:300]}")
    return [line for line in listed["output"].split("\n") if line]


files = args.get("files") or [
    *await git_lines(f"diff --name-only --relative --diff-filter=d --end-of-options {base} --"),
    *await git_lines("ls-files --others --exclude-standard"),
]

phase("review")
reviews = await parallel(
    [
        agent(
            f"Review the changes to {path}. `git diff {base} -- {quoted(path)}` shows them; if it "
            f"shows nothing, review the whole file. Give an empty list if it is sound.{focus}",
            label=path,
            agent="reviewer",
            schema=FINDINGS,
        )
        for path in files
    ]
)
unreviewed = [files[n] for n, review in enumerate(reviews) if review is None]
findings = [{"file": files[n], **one} for n, review in enumerate(reviews) for one in review or []]

report = "No findings." if files else "No files have changed."
if findings:
    phase("merge")
    listing = "\n".join(
        f"- {one['file']}:{one['line']} ({one['severity']}) {one['problem']} {one.get('fix', '')}"
        for one in findings
    )
    merged = await agent(
        "Merge these findings into one report, the worst first. Check each against the code, drop "
        f"the false ones, and join those that have one cause.\n\n{listing}",
        label="merge",
        agent="reviewer",
    )
    report = merged or listing
if unreviewed:
    gap = f"These files were not reviewed, because their agents failed: {', '.join(unreviewed)}."
    report = f"{gap}\n\n{report}" if findings else f"{gap} Nothing was found in any other."

return {"report": report, "findings": findings, "unreviewed": unreviewed}
