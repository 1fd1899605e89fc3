import os
import sys
import time
from pathlib import Path

import pytest

import shapcheck

CHILD = str(Path(__file__).with_name("child.py"))


class Children:
    """Declares child.py as an explainer, and tracks the processes that it notes."""

    def __init__(self, file):
        self.file = file

    def argv(self, *words):
        return [sys.executable, "-IS", CHILD, *words]

    def declare(self, *words, **options):
        options = {"game": "interventional", "max_features": 3} | options
        return shapcheck.command(self.argv(*words), **options)

    def source(self, *words):
        declaration = f"{self.argv(*words)}, game='interventional', max_features=3"
        return f"import shapcheck\nmine = shapcheck.command({declaration})\n"

    @property
    def started(self):
        return list(map(int, self.file.read_text().split()))

    def wait_until(self, condition):
        end = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < end, f"The processes are {self.started}."
            time.sleep(0.01)

    def assert_all_end(self):
        self.wait_until(lambda: not any(map(is_running, self.started)))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.fixture
def children(tmp_path, monkeypatch):
    """A test that uses it fails if it leaves one of the child's processes running."""
    if not hasattr(os, "fork"):
        pytest.skip("needs 'fork'")
    tracked = Children(tmp_path / "pids")
    tracked.file.touch()
    monkeypatch.setenv("CHILD_PIDS", str(tracked.file))
    # A run that is killed cannot remove its pipes.
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    yield tracked
    tracked.assert_all_end()
