"""Programs that some tests need, and that a machine may lack."""

import os
import re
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


@contextmanager
def without_faults(page):
    """Any error, dialog, missing file or request to another host fails the test."""
    faults, own = [], re.compile(r"http://127\.0\.0\.1:|file:|data:")
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "dialog": lambda dialog: (faults.append(dialog.message), dialog.dismiss()),
        "console": lambda message: message.type == "error" and faults.append(message.text),
        "request": lambda request: own.match(request.url) or faults.append(request.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    yield page
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert not faults
