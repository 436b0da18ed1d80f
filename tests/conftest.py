"""What every test shares: a cache folder of its own."""

import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests away from the user's cache. Child processes inherit the folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POLYC_CACHE_DIR", os.environ.get("POLYC_TEST_CACHE_DIR") or str(tmp_path_factory.mktemp("cache")))
        yield
