"""`shapcheck audit`, and the files that it reads and writes."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import shapcheck
from fixtures.fitted import fitted
from shapcheck.cli import main
from shapcheck.cli.files.models import load_model
from shapcheck.cli.files.rows import load_rows
from shapcheck.runners import worker
from shapcheck.trees import formats

pandas = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")
pytest.importorskip("tqdm")

FRAGILE = """
import os, signal, time
import numpy as np
import shapcheck

@shapcheck.explainer(game="path_dependent", models="lightgbm")
def mine(model, X):
    if np.isnan(X).any(axis=None):
        os.kill(os.getpid(), signal.SIGKILL)
    if np.isinf(X).any(axis=None):
        time.sleep(600)
    return shapcheck.exact(model, X)
"""


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def audit(capsys):
    def run(line):
        code = main(["audit", *line.split()])
        return code, " ".join("".join(capsys.readouterr()).split())

    return run


def saved(name, file):
    model, X = fitted(name)
    if file.endswith(".skops"):
        pytest.importorskip("skops.io").dump(model, file)
    elif name.startswith("catboost"):
        model.save_model(file, format=Path(file).suffix[1:])
    else:
        getattr(model, "booster_", model).save_model(file)
    return model, X


def rows_of(text, model):
    Path("rows.csv").write_bytes(text.encode())
    return load_rows(Path("rows.csv"), model, formats.read(model))


@pytest.mark.parametrize(
    ("name", "file", "data", "values"),
    [
        ("xgboost labels", "m.json", "d.csv", "v.parquet"),
        ("xgboost stopped wrapper", "m.ubj", "d.npy", "v.csv"),
        ("xgboost stopped booster", "m.json", "d.csv", "v.npy"),
        ("xgboost multiclass", "m.ubj", "d.csv", "v.csv"),
        ("lightgbm labels", "m.txt", "d.csv", "v.csv"),
        ("lightgbm labels", "m.txt", "d.parquet", "v.npy"),
        ("lightgbm codes", "m.txt", "d.csv", "v.csv"),
        ("catboost one-hot", "m.cbm", "d.csv", "v.csv"),
        ("catboost multiclass", "m.json", "d.parquet", "v.parquet"),
        ("hist labels", "m.skops", "d.csv", "v.csv"),
        ("boosting exponential", "m.skops", "d.csv", "v.csv"),
        ("forest class sets", "m.skops", "d.csv", "v.npy"),
    ],
)
def test_files_give_the_objects_values_and_the_exact_ones_read_back(
    audit, name, file, data, values
):
    if name == "xgboost labels":
        pytest.importorskip("xgboost", minversion="3.1", reason="older ones store no labels")
    model, X = saved(name, file)
    np.save("true.npy", shapcheck.exact(model, X, X).values)
    if data.endswith(".npy"):
        np.save(data, X)
    else:
        getattr(pandas.DataFrame(X), f"to_{Path(data).suffix[1:]}")(data)
    start = f"{file} {data} --background {data} --precision float64"
    code, text = audit(f"{start} --values true.npy --write-exact {values}")
    assert code == 0, text
    assert ("best_iteration" in text) == ("stopped" in name)
    assert audit(f"{start} --values {values}")[0] == 0


def test_floats_are_read_exactly():
    model, _ = fitted("lightgbm")
    numbers = np.random.default_rng(0).normal(size=(200, 4)) * 1e-3
    rows, notes = rows_of("\n".join(",".join(map(repr, row)) for row in numbers.tolist()), model)
    np.testing.assert_array_equal(rows, numbers)
    assert "has no header" in notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "x,kind\n0.5,NA\n,007\n1,\n",
        "\ufeffkind;x\r\nNA;0.5\r\n007;\r\n;1\r\n",
        ',y,x,kind\n0,a,.5,"NA"\n1,b,nan,007\n\n  \n2,c,True,\n',
        "x\tkind\n 5e-1\tNA\nNA\t007\n1.0\t\n",
        "0.5,NA\n,007\n1,\n",
    ],
)
def test_a_file_can_be_written_in_many_ways(text):
    lightgbm = pytest.importorskip("lightgbm")
    kinds = pandas.Categorical(["NA", "007", "7"] * 40)
    rows = lightgbm.Dataset(pandas.DataFrame({"x": np.arange(120.0), "kind": kinds}), kinds.codes)
    model = lightgbm.train({"verbose": -1}, rows, 1)
    encoded = formats.read(model).encode(rows_of(text, model)[0])
    np.testing.assert_array_equal(encoded, [[0.5, 2], [np.nan, 0], [1, np.nan]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a b,kind,y\n1,2,3\n", "lacks these columns of the model: 'Column_0', 'size'"),
        ("a b,kind,Column_0,size,size\n1,2,3,4,5\n", "2 columns named 'size'"),
        ("a b;kind;Column_0;size\n1;2;3,5;4\n", "row 1 has '3,5' in the column 'Column_0'"),
        ("a b,kind,Column_0,size\n1,2,3,4\n1,2,3\n", "Expected 4 columns, got 3"),
        ("a b,kind,Column_0,size\n1,2,3,4\n,,,\n", "cells are all empty"),
        ("a b,kind,Column_0,size\n", "has no rows"),
        ("", "has no rows"),
        ("1,2,3,4,5\n", "has 5 columns, and the model takes 4"),
        ("1,?,3,4\n1,2,3,4\n", r"row 1 has '\?'"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, message):
    with pytest.raises(shapcheck.UsageError, match=message):
        rows_of(text, fitted("lightgbm frame")[0])


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_nothing_that_runs_code_loads_without_leave(audit):
    skops = pytest.importorskip("skops.io")
    model, X = saved("tree", "m.skops")
    np.save("d.npy", X)
    np.save("v.npy", shapcheck.exact(model, X).values)
    np.save("objects.npy", np.array([Trap()]), allow_pickle=True)
    Path("trap.json").write_bytes(pickle.dumps(Trap()))
    Path("m.pkl").write_bytes(pickle.dumps(model))
    skops.dump({"model": model, "call": pickle.loads}, "trap.skops")
    for line, message in [
        ("trap.json d.npy", "--allow-pickle"),
        ("trap.skops d.npy", "types that no tree model needs"),
        ("m.skops objects.npy --allow-pickle", "Object arrays"),
    ]:
        code, text = audit(line)
        assert (code, message in text) == (2, True)
    assert not Path("sprung").exists()
    assert audit("m.pkl d.npy --values v.npy --allow-pickle")[0] == 0


def test_a_text_model_survives_other_line_ends_and_not_a_cut():
    model, X = saved("lightgbm", "m.txt")
    path, text = Path("m.txt"), Path("m.txt").read_bytes()
    path.write_bytes(text.replace(b"\n", b"\r\n"))
    assert (load_model(path, allow_pickle=False)[0].predict(X) == model.predict(X)).all()
    path.write_bytes(text[: text.index(b"Tree=2")])
    with pytest.raises(shapcheck.UsageError, match="cut short"):
        load_model(path, allow_pickle=False)


def test_exit_codes_reports_and_inputs_that_are_never_overwritten(audit):
    model, X = saved("lightgbm frame", "m.txt")
    X.to_csv("d.csv", index=False)
    Path("link.csv").hardlink_to("d.csv")
    truth, kept = shapcheck.exact(model, X), Path("d.csv").read_bytes()
    pandas.DataFrame(truth.values, columns=X.columns).iloc[:, ::-1].to_csv("v.csv")
    start = "m.txt d.csv --values v.csv"
    assert audit(f"{start} --base {float(truth.base[0])}")[0] == 0
    assert audit(f"{start} --base 3 --json r.json --html r.html")[0] == 1
    assert shapcheck.Report.load("r.json").own.fault.message in Path("r.html").read_text()
    for option in ("--write-exact link.csv", "--write-exact v.csv", "--json m.txt", "--base x"):
        assert audit(f"{start} {option}")[0] == 2
    assert Path("d.csv").read_bytes() == kept


@pytest.mark.skipif(not worker.AVAILABLE, reason="workers need fork")
def test_a_crash_and_a_hang_are_failures(audit):
    _, X = saved("lightgbm", "m.txt")
    np.save("d.npy", X)
    Path("fragile.py").write_text(FRAGILE)
    code, text = audit("m.txt d.npy --explainer fragile.py::mine --timeout 2")
    assert code == 1
    assert "right on your 120 rows" in text
    assert "WRONG missing values crashed WRONG infinite values hung" in text
