"""Programs that some tests need, and that a machine may lack."""

import os
import shutil
from contextlib import contextmanager

import pytest


def missing(reason):
    """CI has everything, so there a skip would hide a fault."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or missing(f"{names[0]} is not on the PATH")


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = program("chromium", "chromium-browser")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser
