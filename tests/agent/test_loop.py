import pytest

from tests.support.model import Calls, call


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_a_lead_delegates_to_parallel_children_and_hears_back(machine, model, editor, api):
    machine.configure(api)
    machine.write("notes.txt", "first line\n")
    tasks = [call("subagent", description=name, prompt=f"CHILD {name}") for name in "ab"]
    model.script("LEAD", Calls(*tasks), "Both are done.")
    model.script("CHILD a", call("read", file_path="notes.txt"), "a read it")
    model.script("CHILD b", call("write", file_path="b.txt", content="b\n"), "b wrote it")

    root = await editor.ask("LEAD")

    assert (root["stopReason"], root["output"]) == ("completed", "Both are done.")
    assert model.seen("LEAD")[-1].results == ["a read it", "b wrote it"]
    assert "first line" in model.seen("CHILD a")[-1].results[0]
    assert machine.read("b.txt") == "b\n"
