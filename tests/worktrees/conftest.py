import pytest

from tests.checkout.desk import Desk, numbered


@pytest.fixture
def desk(machine, editor):
    desk = Desk(machine, editor)
    desk.commit({"a.py": numbered("a"), "b.py": numbered("b"), ".gitignore": "build/\n"})
    return desk
