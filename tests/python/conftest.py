import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """The tests share one cache of estimates, and leave the user's alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WAVEFOLD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
