import pytest

from tests.checkout.desk import Desk


@pytest.fixture
def desk(machine, editor):
    return Desk(machine, editor)
