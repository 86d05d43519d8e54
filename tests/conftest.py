import os
import signal

import pytest

from helpers import run_lines, tools


def pytest_collect_file(file_path, parent):
    if run_lines.is_test(file_path):
        return run_lines.IrFile.from_parent(parent, path=file_path)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads or writes the user's own cache."""
    os.environ["IRLINK_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["IRLINK_TRACEBACK"] = "1"


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A background job ignores Ctrl-C, and so would the commands that the tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def corpus():
    return tools.corpus()


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file in the test's folder, and give its path."""

    def write_file(name, contents):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return write_file
