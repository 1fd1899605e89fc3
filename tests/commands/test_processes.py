"""A command that misbehaves is a clear failure, and none of its processes is left running."""

import inspect
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import shapcheck
from shapcheck.cases import Case
from shapcheck.cases.analytic import Analytic
from shapcheck.checks import Trial
from shapcheck.oracles import linear
from shapcheck.runners.isolated import isolated_command
from shapcheck.runners.targets import Target
from shapcheck.runners.worker import Limits


def replies(children, mode, *widths, seconds=60, megabytes=None):
    """Call the command in turn on a case of each width, as a run does."""
    mine = children.declare(mode)
    # The program's arguments are known, which saves the start that asks for them.
    mine.function.__signature__ = inspect.signature(lambda model, X, background: None)
    with closing(isolated_command(Target("mine", mine), Limits(seconds, megabytes))) as runner:
        for width in widths:
            model = Analytic(linear([1.0] * width))
            case = Case(model, np.ones((1, width)), np.zeros((1, width)))
            yield Trial(mine, case, runner).reply().outcome


@pytest.mark.parametrize(
    ("mode", "kind", "message"),
    [
        ("exit", "crashed", "exited with the status 3"),
        ("abort", "crashed", "killed by SIGABRT"),
        ("short", "crashed", "exited with the status 0"),
        ("text", "crashed", "sent 'Loading...' in place of a JSON object"),
        ("json", "crashed", "sent '{oops', which is not JSON"),
        ("type", "crashed", '"type" must be "predict" or "result"'),
        ("endless", "crashed", "a line of more than"),
        ("absurd", "crashed", "shapes [[1000000000000, 3]]"),
        ("negative", "crashed", '"arrays" is'),
        ("misnamed", "crashed", "this one has ['phi']"),
        ("surplus", "crashed", "out of turn"),
        ("width", "raised", "rows of the shape (n, 3), not (1, 2)"),
        ("hang", "hung", "did not end within"),
        ("deaf", "hung", "did not end within"),
        ("flood", "hung", "did not end within"),
        ("hog", "memory", "more than 32 MB"),
    ],
)
def test_a_fault_is_named_and_the_next_case_is_answered(children, mode, kind, message):
    if kind == "hung":
        (fault,) = replies(children, mode, 3, seconds=0.2)
    else:
        fault, answer = replies(children, mode, 3, 2, megabytes=32)
        assert answer.values.tolist() == [[1, 1]]
        assert len(children.started) == 1 + fault.is_fatal
    assert fault.kind == kind
    assert message in fault.message
    assert len(fault.detail) < 4000


def test_an_error_has_the_programs_message_traceback_and_last_output(children):
    _, fault = replies(children, "error", 2, 3)
    assert fault.message == "The explainer raised BoundsError: no x4 [2J."
    assert fault.detail == "in f\nThe program's last output:\nexplaining"


def test_a_refusal_and_a_wrong_shape_are_what_they_are_in_python(children):
    assert list(replies(children, "refuse", 3)) == ["three is a crowd"]
    (fault,) = replies(children, "transposed", 3)
    assert fault.key == "malformed values shape"


def test_the_report_gives_advice_for_a_command(children):
    report = shapcheck.check(children.declare("error"), select=["many-way", "runs"], cases_dir=None)
    assert "shapcheck_unsupported(reason)" in str(report)


def test_a_program_that_dies_on_every_case_is_given_up_with_one_finding(children):
    report = shapcheck.check(children.declare("dead"), cases_dir=None)
    assert len(report.run.findings()) == 1
    assert len(report.results) > 300 > 10 * len(children.started)
    assert "crashed or hung on every call" in report.results[-1].reason


def test_a_program_that_dies_on_some_cases_is_still_judged_on_the_others(children):
    select = ["many-way", "symmetric", "runs"]
    report = shapcheck.check(children.declare("exit"), select=select, cases_dir=None)
    assert report.failures
    assert not any("not run" in result.reason for result in report.results)


@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL", "supervisor"])
def test_no_process_outlives_an_interrupted_run(children, ending):
    call = "mine(model=None, X=[[0, 0, 0]], background=[[0, 0, 0]])"
    restore = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    argv = [sys.executable, "-c", restore + children.source("hang") + call]
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as run:
        children.wait_until(lambda: len(children.started) == 2)
        if ending == "supervisor":
            status = Path(f"/proc/{children.started[0]}/stat").read_text()
            os.kill(int(status.rpartition(") ")[2].split()[1]), signal.SIGKILL)
        else:
            run.send_signal(getattr(signal, ending))
    children.assert_all_end()
