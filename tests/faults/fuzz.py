"""Runs the property tests of Cadre's parsers with many more examples than the suite does.

python -m tests.faults.fuzz 20000
"""

import sys

import pytest
from hypothesis import is_hypothesis_test, settings

FILES = [
    "tests/agent_files/test_reading.py",
    "tests/checkout/test_merging.py",
    "tests/checkout/test_scopes.py",
    "tests/faults/test_parsers.py",
    "tests/models/test_streams.py",
    "tests/tools/test_allowlist.py",
    "tests/wire/test_codec.py",
]


class MoreExamples:
    def __init__(self, count):
        self._count = count

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if is_hypothesis_test(item.function)]
        for test in (item.function for item in items):
            # A profile cannot override the settings that a test has of its own.
            own = test._hypothesis_internal_use_settings
            test._hypothesis_internal_use_settings = settings(own, max_examples=self._count)


if __name__ == "__main__":
    count, *options = sys.argv[1:]
    sys.exit(pytest.main([*FILES, "--timeout=0", *options], [MoreExamples(int(count))]))
