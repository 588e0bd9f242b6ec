"""Fix the code until a command passes.

args: {"command": "pytest -q", "attempts": 5}. `attempts` is optional.
"""

if not args.get("command"):
    raise ValueError('Give the args {"command": THE_COMMAND_THAT_MUST_PASS}.')

command, most = args["command"], args.get("attempts", 5)
notes = []

while (checked := await run(command, idempotent=True))["exit_code"] != 0:
    output = checked["output"][-8000:]
    if len(notes) >= most:
        raise RuntimeError(f"It still fails after {most} attempts:\n{output[-1500:]}")

    phase(f"attempt {len(notes) + 1}")
    earlier = "".join(f"\n\nAn earlier attempt reported:\n{note}" for note in notes[-2:])
    note = await agent(
        f"`{command}` fails. Find the cause and fix it. Do not weaken or skip a check to make it "
        f"pass. End by saying briefly what you changed and why.{earlier}\n\n"
        f"Its output ended:\n{output}",
        label=f"Attempt {len(notes) + 1}",
    )
    notes.append(note or "Nothing: it failed.")

return {"passed": True, "attempts": len(notes), "notes": notes}
