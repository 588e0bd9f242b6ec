"""A team as its user sees it, whose members can be made to call tools."""

from itertools import count

from tests.support.model import Calls, call

MARKERS = count()


def update(number, revision, action, **fields):
    """A model's call of `task_update`."""
    task = {"task_id": f"task-{number}", "expected_revision": revision}
    return call("task_update", **task, action=action, **fields)


def mail(to, text, **options):
    return call("send_message", to=to, text=text, **options)


class Crew:
    def __init__(self, editor, model, id):
        self.editor, self.model, self.id = editor, model, id
        self.ids = {"lead": id}

    def seen_from(self, editor):
        other = Crew(editor, self.model, self.id)
        other.ids = self.ids
        return other

    async def get(self, part):
        return (await self.editor.call("team/get", teamId=self.id))[part]

    async def spawn(self, name, prompt="Stand by.", **options):
        params = {"teamId": self.id, "name": name, "prompt": prompt}
        self.ids[name] = (await self.editor.call("team/spawn", **params, **options))["sessionId"]

    async def hire(self, *names):
        """Adds teammates, and lets them settle."""
        for name in names:
            await self.spawn(name)
        await self.settle()

    async def settle(self):
        return await self.editor.wait(self.id)

    async def send(self, to, text, **options):
        return await self.editor.call("team/send", teamId=self.id, to=to, text=text, **options)

    async def create(self, subject="A task", **fields):
        return await self.editor.call("task/create", teamId=self.id, subject=subject, **fields)

    async def update(self, task, action, **fields):
        seen = {"teamId": self.id, "taskId": task["id"], "expectedRevision": task["revision"]}
        return await self.editor.call("task/update", **seen, action=action, **fields)

    async def start(self, name, *steps):
        """Wakes a member to take these steps, and gives the marker of its script."""
        marker = f"SCRIPT-{next(MARKERS)}."
        self.model.script(marker, *steps)
        await self.send(name, marker)
        return marker

    def results(self, marker):
        """Of the calls made since a script began."""
        messages = self.model.seen(marker)[-1].messages
        start = next(at for at, message in enumerate(messages) if marker in message.text)
        return [message.text for message in messages[start:] if message.role == "tool"]

    async def act(self, name, *calls):
        """Has a member make these calls in one step, and gives their results."""
        marker = await self.start(name, Calls(*calls))
        await self.settle()
        return self.results(marker)

    async def heard(self, name, kind="message"):
        return [event["text"] for event in await self.editor.events(self.ids[name], kind)]


def codes(results):
    return [result.partition(":")[0] for result in results]


async def until_shown(editor, id, **fields):
    """Waits until `didChange` alone has brought an editor's copy of a task to this state."""

    def shown():
        tasks = [task for change in editor.seen("cadre/didChange") for task in change["tasks"]]
        latest = {task["id"]: task for task in tasks}.get(id, {})
        return all(latest.get(key) == value for key, value in fields.items())

    await editor.until(shown)
