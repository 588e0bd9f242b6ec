import pytest

from tests.faults.campaign import IN_A_ROUND, campaign
from tests.faults.faults import KINDS


@pytest.mark.sandbox
async def test_the_promise_holds_through_every_kind_of_fault():
    report = await campaign(IN_A_ROUND, seed=3)

    assert not report.failures, report.failures[0]
    assert len(report.faults) == len(KINDS)
    for work in ("children", "edits by agents", "messages", "task changes", "budget stops"):
        assert report.work[work], f"There were no {work} to check."
