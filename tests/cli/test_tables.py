"""Tables as people and spreadsheets save them."""

import csv
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import shapcheck
from fixtures.files import audit, saved
from fixtures.fitted import fitted
from shapcheck.cli.files.rows import Roles, read_rows, restored_rows
from shapcheck.cli.files.sheets import MISSING, Dialect
from shapcheck.models.reading import describe
from shapcheck.trees import formats

pandas = pytest.importorskip("pandas")
lightgbm = pytest.importorskip("lightgbm")
pytest.importorskip("pyarrow")
pytest.importorskip("tqdm")

# The labels 007, 7, Köln and NA have the codes 0 to 3.
ENCODED = [[0.5, 3], [np.nan, 0], [1, np.nan]]


def trained(**columns):
    rows = pandas.DataFrame(columns)
    return lightgbm.train({"verbose": -1}, lightgbm.Dataset(rows, np.arange(len(rows)) % 4), 1)


@cache
def labelled():
    return trained(x=np.arange(120.0), kind=pandas.Categorical(["NA", "007", "7", "Köln"] * 30))


def read(model, text=None, file="rows.csv", **dialect):
    """The rows as the model's trees see them, and the notes."""
    if text is not None:
        Path(file).write_bytes(text.encode(dialect.get("encoding", "utf-8")))
    trees = formats.read(model)
    origin = describe(model, MISSING)
    sheet = read_rows(Path(file), origin, Dialect(**dialect))
    rows, notes, *_ = restored_rows(Path(file), sheet, origin, Roles())
    return trees.encode(rows), " ".join(notes)


def workbook(**sheets):
    book = pytest.importorskip("openpyxl").Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("rows.xlsx")
    return "rows.xlsx"


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ","), ("\t", ",")])
def test_floats_are_read_exactly(delimiter, mark):
    numbers = np.random.default_rng(0).normal(size=(200, 4)) * 1e-3
    text = "\n".join(delimiter.join(map(repr, row)) for row in numbers.tolist())
    rows, notes = read(fitted("lightgbm")[0], text.replace(".", mark))
    np.testing.assert_array_equal(rows, numbers)
    assert "has no header" in notes


@pytest.mark.parametrize(
    "text",
    [
        "x,kind\n0.5,NA\n,007\n1,\n",
        "\ufeffkind;x\r\nNA;0.5\r\n007;\r\n;1\r\n",
        ',y,x,kind\n0,a,.5,"NA"\n1,b,nan,007\n\n  \n2,c,True,\n',
        "x\tkind\n 5e-1\tNA\nNA\t007\n1.0\t\n",
        "0.5,NA\n,007\n1,\n",
        "0.5,NA,\n,007,\n1,,\n",
        "x;kind\n0,5;NA\n;007\n1;\n",
        "0,5;NA\n;007\n1,0;\n",
        'x,kind\n"0,5",NA\n,007\nTRUE,\n',
        " X ,KIND\n0.5,NA\n,007\n1,\n",
        "X,x,Kind\n9,0.5,NA\n9,,007\n9,1,\n",
        "Loans, 2024\nRows:;3\n\nx;kind\n0,5;NA\n;007\n1;\n",
        "The kind,\nx,\n,\nx,kind\n0.5,NA\n,007\n1,\n",
        "sep=|\r\nx|kind\r\n0.5|NA\r\n|007\r\n1|\r\n",
        "x,kind,,\r0.5,NA,,\r,007,,\r1,,,\r,,,\r ,,,\r,\r",
    ],
)
def test_a_file_can_be_written_in_many_ways(text):
    np.testing.assert_array_equal(read(labelled(), text)[0], ENCODED)


@pytest.mark.parametrize(
    "top",
    ["Loans\n", "Loans,,,\n,,,\n", "Year,2024\n", "Loans\nYear,2024,,\nBy,me,,\n", ",Group,,\n"],
)
def test_a_title_is_left_out_and_noted_where_the_model_has_no_names(top):
    rows, notes = read(fitted("lightgbm")[0], top + "a,b,c,d\n1,2,3,4\n")
    assert rows.tolist() == [[1, 2, 3, 4]]
    assert "The rows above it are left out" in notes


def test_empty_rows_are_noted():
    rows, notes = read(labelled(), "x,kind\n1,7\n,\nnan,\n,\n,\n")
    np.testing.assert_array_equal(rows, [[1, 1], [np.nan, np.nan], [np.nan, np.nan]])
    assert "at its end are left out (2)" in notes
    assert "missing values (1)" in notes


@pytest.mark.parametrize(
    ("text", "mark", "row"),
    [
        ("1.234,5;−2;3;4", None, [1234.5, -2, 3, 4]),
        ('"1,234.5",2,3,1.234', None, [1234.5, 2, 3, 1.234]),
        ("1\u00a0234,5;1,234;3;4", None, [1234.5, 1.234, 3, 4]),
        ("0.5;1.234;1.234.567.890,0;4", ".", [0.5, 1.234, 1234567890, 4]),
        ("1,234;1.234;3;4", ",", [1.234, 1234, 3, 4]),
        ("1,234;1.234;3;4", ".", [1234, 1.234, 3, 4]),
    ],
)
def test_decimal_marks_and_grouped_thousands(text, mark, row):
    assert read(fitted("lightgbm")[0], text, mark=mark)[0].tolist() == [row]


@pytest.mark.parametrize(
    ("labels", "cells"),
    [
        ([False, True], ["FALSE", "true"]),
        (["False", "True"], ["FALSE", "TRUE"]),
        ([1.5, 2.0], ["1,5", "2"]),
        (["Köln", "New York"], ["Ko\u0308ln", "New\u00a0York"]),
    ],
)
def test_labels_survive_a_spreadsheet(labels, cells):
    model = trained(x=np.arange(120.0), kind=pandas.Categorical(labels * 60))
    assert read(model, "x;kind\n1;{}\n2;{}\n".format(*cells))[0].tolist() == [[1, 0], [2, 1]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_named_and_never_guessed(encoding):
    assert read(labelled(), "x,kind\n1,Köln\n", encoding=encoding)[0].tolist() == [[1, 2]]
    with pytest.raises(shapcheck.UsageError, match="--encoding"):
        read(labelled())


HEADER = "a b;kind;Column_0;size\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a b,kind,y\n1,2,3\n", "lacks these columns of the model: 'Column_0', 'size'"),
        ("a b,kind,Column_0,size,size\n1,2,3,4,5\n", "2 columns named 'size'"),
        ("a b,kind,Column_0,Size,SIZE\n1,2,3,4,5\n", "match 'size': 'Size' and 'SIZE'"),
        (HEADER + "1;2;3,500;4\n", "'3,500' in the column 'Column_0', which can be 3.500 or 3500"),
        (HEADER + "1;2;3.500;4\n", "--decimal-mark"),
        (HEADER + "0,5;2;3.500;4\n", "--decimal-mark"),
        (HEADER + "1;2;3,5;4\n1;2;3.5;4\n", "row 2 has '3.5'.* the other decimal mark"),
        (HEADER + "1;2;3,5;4\n1;2;3 %;4\n", "row 2 has '3 %'.* where a number belongs"),
        ("1;2;3;4\n" + HEADER + "1;2;3;4\n", "row 2 has 'a b'"),
        (HEADER + "1;2;3;4\n1;2;3\n", "Expected 4 columns, got 3"),
        ("one;2;3;4\n" + HEADER + "1;2;3;4\n", "row 1 has 'one'"),
        (HEADER, "has no rows"),
        ("", "has no rows"),
        ("1,2,3,4,5\n", "has 5 columns, and the model takes 4"),
        ("1,?,3,4\n1,2,3,4\n", r"row 1 has '\?'"),
        ("?,2,3,4\n1,2,3,4\n", r"row 1 has '\?'"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, message):
    with pytest.raises(shapcheck.UsageError, match=message):
        read(fitted("lightgbm frame")[0], text)


def test_a_workbook_reads_as_its_csv_does():
    table = [
        ["Loans"],
        [],
        [None, "KIND", "x"],
        [None, "NA", 0.5],
        [],
        [None, "007"],
        [None, "", True],
    ]
    rows, notes = read(labelled(), file=workbook(about=[["Notes"]], loans=table))
    np.testing.assert_array_equal(rows, ENCODED)
    assert "read from the sheet 'loans'" in notes


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"a": [["x", "kind"], ["=1+1", 7]]}, "A2 of rows.xlsx has a formula"),
        ({"a": [["x", "kind"], [1, 7]], "b": [["x", "kind"], [2, 7]]}, "sheets 'a', 'b'"),
        ({}, "has no rows"),
    ],
)
def test_an_ambiguous_workbook_is_refused(sheets, message):
    with pytest.raises(shapcheck.UsageError, match=message):
        read(labelled(), file=workbook(**sheets))


def test_every_file_of_the_command_takes_the_same_forms():
    model, X = saved("lightgbm frame", "m.txt")
    truth, form = shapcheck.exact(model, X, X), {"sep": ";", "decimal": ",", "encoding": "utf-16"}
    X.to_csv("d.csv", **form)
    X.rename(columns=str.upper).to_csv("b.csv", **form)
    pandas.DataFrame(truth.values, columns=X.columns.str.title()).to_csv("v.csv", **form)
    pandas.DataFrame({"base": truth.base}).to_csv("base.csv", **form)
    line = "m.txt d.csv --background b.csv --values v.csv --base base.csv --encoding"
    assert audit(f"{line} utf-16")[0] == 0
    assert "not an encoding" in audit(f"{line} utf-61")[1]


def test_names_that_look_like_formulas_stay_text_and_read_back():
    xgboost = pytest.importorskip("xgboost")
    names = ["=A1", "'=A1", "+1", "-x", "@sum", " =2", "'plain", 'a,"b']
    X = pandas.DataFrame(np.random.default_rng(0).normal(size=(60, 8)), columns=names)
    model = xgboost.train({}, xgboost.DMatrix(X, X.sum(axis=1)), 2)
    model.save_model("m.json")
    X.to_csv("d.csv", index=False)
    np.save("v.npy", shapcheck.exact(model, X).values)
    assert audit("m.json d.csv --values v.npy --write-exact e.csv")[0] == 0
    header = next(csv.reader(Path("e.csv").read_text().splitlines()))
    assert header == [*(f"'{name}" for name in names[:6]), *names[6:], "base_value"]
    assert audit("m.json d.csv --values e.csv")[0] == 0
