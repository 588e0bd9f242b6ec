"""What the scripted model says, in the order in which it is said."""

from msgspec import Struct

PROMPT = "The tests fail. Lead a team of three to fix the prices, tidy them, and total the receipt."
PROMPTS = {
    "lead": PROMPT,
    "ada": "Take task-1, the prices.",
    "ben": "Take task-2, the tidying.",
    "cy": "Take task-3, the receipt.",
}
"""The model tells its speakers apart by the prompts that they were started with."""

AFTERWARDS = "I am the demo's scripted model, and have no words for this. Start the demo afresh."

PRICES, RECEIPT = "shop/prices.py", "shop/receipt.py"
CARELESS = '    return int(text.replace(".", ""))'
EXACT = """\
    dollars, _, cents = text.partition(".")
    return int(dollars) * 100 + int(cents.ljust(2, "0"))"""
SHORT = "    return int(float(text) * 100)"


class Call(Struct, frozen=True):
    name: str
    arguments: dict[str, object]


class Line(Struct, frozen=True):
    speaker: str
    text: str
    """`{tests}` stands for how the speaker's last test run ended."""
    calls: tuple[Call, ...] = ()
    given: str = ""
    """It makes sense only if the speaker's last test run ended like this."""

    @property
    def hands_over(self) -> bool:
        """Whether its speaker will not be back before others have spoken."""
        return not self.calls or self.calls[-1].name == "wait"


def script(test: str) -> list[Line]:
    """`test` is the command that runs the project's tests."""
    plan = (
        _task("Fix the prices", PRICES, verify=f"{test} tests.test_prices"),
        _task("Tidy the prices", PRICES),
        _task(
            "Total the receipt", RECEIPT, verify=f"{test} tests.test_receipt", blocked_by=["task-1"]
        ),
        *(_call("spawn_teammate", name=n, prompt=PROMPTS[n]) for n in ("ada", "ben", "cy")),
    )
    fixes = (_edit(PRICES, CARELESS, EXACT), _edit(PRICES, "{cents % 100}", "{cents % 100:02}"))
    total = "total = prices.discounted(sum(cents.values()), discount)"
    report = (
        "All three tasks are completed, and the tests say: {tests}. "
        "ben rewrote lines of ada's: Cadre has marked them, and can revert ben alone."
    )
    return [
        Line("lead", "", (_call("bash", command=test),)),
        Line("lead", "Three tasks. The receipt needs the prices first.", plan, "failures=4"),
        Line("lead", "", (_call("wait", ids=["ada", "ben", "cy"]),)),
        Line("cy", "", (_update(3, "claim"),)),
        Line("cy", "", (_call("wait", ids=["ada"]),)),
        Line("ada", "", (_update(1, "claim"), _read(PRICES))),
        Line("ada", "", fixes),
        Line("ben", "", (_update(2, "claim"), _read(PRICES))),
        Line("ada", "", (_update(1, "complete"),)),
        Line("ben", "A float does this in one line.", (_edit(PRICES, EXACT, SHORT),)),
        Line("ben", "", (_update(2, "complete"),)),
        Line("ben", "parse is shorter now."),
        Line("ada", "I fixed parse and show."),
        Line("cy", "", (_update(3, "claim"), _read(RECEIPT))),
        Line("cy", "", (_edit(RECEIPT, "total = 0", total), _update(3, "complete"))),
        Line("cy", "The receipt ends with its total."),
        Line("lead", "", (_call("bash", command=test),)),
        Line("lead", report),
    ]


def _call(tool: str, /, **arguments: object) -> Call:
    return Call(tool, arguments)


def _task(subject: str, scope: str, **terms: object) -> Call:
    return _call("task_create", subject=subject, write_scopes=[scope], **terms)


def _update(number: int, action: str) -> Call:
    revision = 1 if action == "claim" else 2
    return _call("task_update", task_id=f"task-{number}", action=action, expected_revision=revision)


def _read(path: str) -> Call:
    return _call("read", file_path=path)


def _edit(path: str, old: str, new: str) -> Call:
    return _call("edit", file_path=path, old_string=old, new_string=new)
