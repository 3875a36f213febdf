"""Programs that some tests need, and that a machine may lack."""

import ipaddress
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


def traced(command, file):
    """The command, noting in `file` every address that any of its processes uses, where strace is installed."""
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto", "-o", file]
    return (trace if shutil.which("strace") else []) + command


def assert_only_loopback(file):
    if not file.exists():
        missing("strace is not on the PATH")
    found = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', file.read_text()))
    assert found
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in found), found
