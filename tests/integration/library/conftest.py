import pytest


@pytest.fixture(autouse=True, scope="module")
def own_node_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "node-cache"))
        yield
