from pathlib import Path

import pytest

from shapcheck.checks import CHECKS
from shapcheck.cli import main
from shapcheck.scenarios import SCENARIOS

FEW = ["--select=and", "--select=values", "--in-process"]


@pytest.mark.parametrize(("name", "code"), [("right", 0), ("doubled", 1), ("refusing", 2)])
def test_the_exit_code_is_the_verdict(name, code):
    assert main(["run", f"fixtures.small:{name}", *FEW]) == code


def test_several_explainers_stand_side_by_side(capsys):
    main(["run", "fixtures.small:right", "fixtures.small:doubled", "-v", *FEW])
    assert "  .|F and" in capsys.readouterr().out


def test_the_printed_command_replays_the_failure(capsys):
    main(["run", "fixtures.small:doubled", *FEW])
    command = capsys.readouterr().out.partition("  replay")[2].partition("\n")[0].split()[1:]
    assert command[2:] == ["--explainer", "fixtures.small:doubled"]
    assert main([*command, "--write-test", "test_it.py"]) == 1
    assert "def test_" in Path("test_it.py").read_text()
    assert main([*command, "--explainer", "fixtures.small:right"]) == 0
    assert main([*command, "--write-test", "test_it.py"]) == 2
    assert "exists already" in capsys.readouterr().err


def test_list_shows_everything(capsys):
    assert main(["list"]) == 0
    names = {line.split()[0] for line in capsys.readouterr().out.splitlines() if line}
    assert {"shap.tree", *SCENARIOS, *CHECKS} <= names


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.module:mine"], "absent.module does not import"),
        (["run", "fixtures.small:rihgt"], "Did you mean 'right'"),
        (["run", "fixtures.small:table"], "is not declared as an explainer"),
        (["run", "shap.tree@absent_fork"], "needs absent_fork, which is not installed"),
        (["run", "fixtures.small:right", "--timeout=0"], "timeout must be a positive number"),
        (["run", "fixtures.small:right", "--update-baseline"], "name its file too"),
        (["run", "fixtures.small:right", "--json=a", "--html=a"], "named twice"),
        (["replay", "absent.json"], "Cannot read the case absent.json"),
    ],
)
def test_bad_input_gets_one_message(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


def test_a_missing_extra_says_how_to_install_it(monkeypatch, capsys):
    monkeypatch.setattr("shapcheck.contract.extensions.find_spec", lambda package: None)
    assert main(["run", "lightgbm"]) == 2
    assert "pip install lightgbm" in capsys.readouterr().err
