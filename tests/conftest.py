import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).resolve().parent.parent


def need(present, reason):
    """Skip for want of something outside the repository, except where every test must run."""
    if not present:
        (pytest.fail if os.environ.get("GENERA_NUMERI_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's logs and documents, which the repository may not hold."""
    folder = ROOT.parent / "shared"
    need((folder / "data").is_dir(), "needs the test data in ../shared")
    return folder
