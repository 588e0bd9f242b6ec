import pytest

from tests.teams.crew import Crew


@pytest.fixture
async def team(editor, model):
    return Crew(editor, model, await editor.create())
