from functools import partial

import pytest

from tests.vscode.workbench import install_extension, missing_program, workbench_on


@pytest.fixture(scope="session")
def extensions(tmp_path_factory):
    if missing := missing_program():
        pytest.skip(f"needs {missing}")
    return install_extension(tmp_path_factory.mktemp("vscode"))


@pytest.fixture
def vscode(machine, extensions):
    """Opens a window on the machine's workspace. It leaves `last.png` in the machine's home."""
    return partial(workbench_on, machine, extensions)


def pytest_itemcollected(item):
    """One VS Code at a time, and one build of the extension."""
    item.add_marker(pytest.mark.xdist_group("vscode"))
    item.add_marker(pytest.mark.timeout(300))
