import functools
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import settings

from tests.support.machine import Machine
from tests.support.model import ScriptedModel

settings.register_profile("cadre", derandomize=True, deadline=None, database=None)
settings.load_profile("cadre")


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model
    assert model.violations == []


@pytest.fixture
async def machine(tmp_path, model):
    machine = Machine(tmp_path, model)
    yield machine
    logs = "".join([await editor.close() for editor in machine.editors])
    print(logs, end="", file=sys.stderr)
    assert "Traceback" not in logs


@pytest.fixture
async def editor(machine):
    return await machine.editor()


@functools.cache
def sandbox_works():
    probe = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"]
    return shutil.which("bwrap") and subprocess.run(probe, capture_output=True).returncode == 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("sandbox") and not sandbox_works():
        pytest.skip("needs a working bubblewrap: apt install bubblewrap")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CADRE_TESTS_MAY_NOT_SKIP"):
        report.outcome, report.longrepr = "failed", f"It may not skip here: {report.longrepr}"
    return report
