import pytest

from tests.support.model import call


@pytest.mark.sandbox
async def test_a_file_that_a_killed_server_was_staging_is_removed(machine, model, editor):
    leftover = machine.write("src/.cadre-staged-0123456789abcdef-0a0b0c0d", "half a write")
    model.script("GO", call("bash", command="true"))

    await editor.ask("GO")

    assert not leftover.exists()
