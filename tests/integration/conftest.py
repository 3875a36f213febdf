import gc

import pytest


@pytest.fixture(autouse=True, scope="package")
def engines_close_quickly():
    """Closing vLLM would search all that its imports made for garbage, which takes longer than most tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gc, "unfreeze", lambda: None)
        yield
