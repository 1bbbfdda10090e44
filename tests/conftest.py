import contextlib
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from tests.browser import Browser
from tests.commands import invoke_command

pytest.register_assert_rewrite("tests.resource_limits")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The manual's examples take longest, so they start first and no worker ends alone."""
    items.sort(key=lambda item: item.path.name != "test_docs.py")


@pytest.fixture(scope="session")
def reference_data():
    """The directory of third-party files with known expected values."""
    directory = os.environ.get("MANYWATT_REFERENCE_DATA")
    if not directory:
        pytest.skip("MANYWATT_REFERENCE_DATA is not set")
    return Path(directory)


@pytest.fixture(scope="session")
def cli():
    """Run a command in this process: `cli("map", path, "--json").json["energy_j"]`."""
    return invoke_command


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    """`browser.visit(path)` opens a page and returns its text, console messages and requests."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable or os.name != "posix":
        pytest.skip("chromium is not on PATH")
    with contextlib.closing(Browser(executable, tmp_path_factory.mktemp("profile"))) as instance:
        yield instance
