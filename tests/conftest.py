import os
import signal

import pytest
from hypothesis import settings

import corpora

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A background job starts with SIGINT ignored, and the tests of Ctrl-C would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Without STATOPT_DATA, tests that need a data file are skipped; with it, they must find it."""
    try:
        return (yield)
    except corpora.MissingData as missing:
        if os.environ.get("STATOPT_DATA"):
            raise
        pytest.skip(str(missing))
