import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest

from shapcheck.api.checking import run_targets
from shapcheck.api.outputs import Outputs
from shapcheck.contract.faults import Faulted
from shapcheck.engine.settings import Settings
from shapcheck.runners.targets import resolve
from shapcheck.runners.worker import Worker

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.mark.parametrize(
    ("name", "kind", "words", "limits"),
    [
        ("segfaults", "crashed", "SIGSEGV", {}),
        ("aborts", "crashed", "SIGABRT", {}),
        ("exits", "crashed", "exited with the status 0", {}),
        ("hangs", "hung", "did not end", {"timeout": 1}),
        ("hogs", "memory", "more than 200 MB", {"memory": 200}),
    ],
)
def test_a_lost_worker_is_a_shrunk_failure_and_the_run_goes_on(name, kind, words, limits):
    select = ("nan-rows", "zeros-rows", "runs")
    settings = Settings(profile="quick", select=select, cases_dir=None, **limits)
    lost, later = run_targets(resolve(f"fixtures.unruly:{name}"), settings, Outputs()).results
    assert lost.failure.fault.kind == kind
    assert words in lost.failure.fault.message
    assert lost.failure.case.X.shape == lost.failure.case.background.shape == (1, 2)
    assert ("unruly.py" in lost.failure.fault.detail) == words.startswith("SIG")
    assert "\0" not in lost.failure.fault.detail
    assert later.status == "passed"


def test_a_known_crash_excuses_a_wrong_shape_but_no_wrong_numbers(tmp_path, monkeypatch):
    settings = Settings(select=("nan-rows", "runs", "shape", "values"), cases_dir=None)

    def passes(mood, update=False):
        monkeypatch.setenv("ERRATIC", mood)
        outputs = Outputs(tmp_path / "baseline.json", update)
        return run_targets(resolve("fixtures.unruly:erratic"), settings, outputs).passed

    assert passes("abort", update=True)
    assert passes("shape")
    assert not passes("numbers")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def is_gone(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_run(ending, tmp_path, pytestconfig):
    run = subprocess.Popen(
        [sys.executable, "-m", "pytest", "--shapcheck-explainer", "fixtures.unruly:lingers"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(pytestconfig.rootpath)},
        stdout=subprocess.DEVNULL,
        # A job in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    assert eventually((tmp_path / "processes").exists)
    run.send_signal(ending)
    run.wait(60)
    processes = (tmp_path / "processes").read_text().split()
    assert eventually(lambda: all(map(is_gone, processes)))


def test_a_default_socket_timeout_does_not_garble_a_crash():
    socket.setdefaulttimeout(0.01)
    try:
        with closing(Worker(4096)) as worker:
            worker.start([], import_module, "os")
            with pytest.raises(Faulted) as lost:
                worker.request("abort", seconds=60)
    finally:
        socket.setdefaulttimeout(None)
    assert (lost.value.fault.kind, lost.value.fault.name) == ("crashed", "SIGABRT")
