import pytest

from tests.workflows.runs import prompt_of


@pytest.fixture(autouse=True)
def echo(model):
    """An agent that has no script of its own answers `re: ` and its prompt."""
    model.default(lambda request: f"re: {prompt_of(request)}")
