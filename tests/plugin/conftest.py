import pytest


@pytest.fixture
def run(pytester, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    monkeypatch.setenv("COLUMNS", "160")
    # Only this plugin and xdist, since the others take longer to load than these runs take.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "shapcheck.plugin")
    return pytester.runpytest_subprocess


@pytest.fixture
def xdist():
    pytest.importorskip("xdist")
    return ["-p", "xdist", "-n", "2"]
