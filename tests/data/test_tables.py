"""A table reads the same however it was saved, and a fault in it is named."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cntk_lib.data import limits, numerals, read_dataset

CLEAN = "length,Größe,price\n1.5,-2,1200.25\n0.125,3e-2,7\n12,1.234,0.5\n"
X, Y = [[1.5, -2], [0.125, 0.03], [12, 1.234]], [1200.25, 7, 0.5]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', GERMAN).replace(";", ","),
    "grouped": CLEAN.replace("1200.25", '"1,200.25"'),
    "grouped, German": GERMAN.replace("1200", "1.200"),
    "grouped, French": GERMAN.replace("1200", "1\u202f200").replace("-2", "−2"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": GERMAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n , ,\n"),
    "title": "Prices, 2024\n\n" + CLEAN,
    "padded title that is the target": "price,,\n,,\n" + CLEAN,
    "Excel's hint": "sep=;\n" + GERMAN,
    "letter case": CLEAN.upper(),
    "spaces": CLEAN.replace(",", " , "),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "index": "".join(f"{k},{s}\n" for k, s in zip(["", 0, 1, 2], CLEAN.splitlines(), strict=True)),
    "R's index, not in the header": "".join(
        f'"{k}",{s}\n' if k else f"{s}\n" for k, s in enumerate(CLEAN.splitlines())
    ),
    "columns named by numbers": CLEAN.replace("length,Größe", "0,1"),
    "lined up with spaces": "# length Größe price\n 1.5   -2 1200.25 \n0.125 3e-2\t7\n12 1.234 0.5",
    "spaces and decimal commas": GERMAN.replace(";", " "),
    "runs of tabs": CLEAN.replace(",", "\t").replace("\t7", "\t\t7"),
    "a title of units": CLEAN.replace("price\n", "price\nm,kg,€\n"),
    "a title of groups": "Size,,Money\n" + CLEAN,
    "units in the cells": "length,Größe,price\n1.5 m,(2),$1200.25\n0.125 m,3e-2,$7\n12 m,1.234,$.5",
    "a minus behind, and wide digits": CLEAN.replace(",-2", ",2-").replace("1.5", "１．５"),
    "two files joined": CLEAN.replace("\n12,", "\nlength,Größe,price\n12,"),
    "a footer of text": CLEAN + "\nSource: a survey\n",
    "a footer with a comma": CLEAN + "Source: a survey, 2024\n",
    "a title of units, or none": CLEAN.replace("price\n", "price\n-,-,€\n"),
    "a footer of sums": CLEAN + "Total,-0.736,1207.75\n",
    "no last newline": CLEAN.rstrip(),
}


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_read_as_the_clean_file(save, name):
    data = read_dataset(save(VARIANTS[name]), "price")
    assert (data.x.tolist(), data.y.tolist()) == (X, Y)
    assert bool(data.notes) == any(word in name for word in ("title", "hint", "index", "footer"))


@pytest.mark.parametrize("name", [name for name in VARIANTS if "named by" not in name])
def test_the_header_is_found_without_a_target(save, name):
    found = read_dataset(save(VARIANTS[name]), labelled=False).x
    assert found.tolist() == np.column_stack([X, Y]).tolist()


def test_columns_by_number_and_ignored_ones(save):
    data = read_dataset(save("a,1,2,cat\nb,3,4,dog\n"), "4", ignore=["1"])
    assert (data.x.tolist(), data.y.tolist()) == ([[1, 2], [3, 4]], ["cat", "dog"])
    assert read_dataset(save("0,1,2\n4,5,6\n"), labelled=False).x.tolist() == [[4, 5, 6]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CLEAN.replace("3e-2", "c. 2"), "row 5, column 'Größe': 'c. 2' is not a num"),
        (CLEAN.replace("1.5", "inf"), "row 2, column 'length': 'inf' is not a number"),
        (CLEAN.replace("1.5", "1e999"), "row 2, column 'length': '1e999' is too large"),
        (CLEAN.replace(",7", ",free"), "row 3, column 'price': 'free' is not a number"),
        (CLEAN[:-8], "row 4, column 'price': this cell is past the end"),
        (CLEAN.replace("3e-2,", ""), "row 3, column 'price': this cell is past the end"),
        ("a,price\nParis,1\nRome,2\nPar", "row 4, column 'price': this cell is past the end"),
        ("a b price\n1 2 3\n4 6\n7 8 9\n", "row 3, column 'price': this cell is past the end"),
        (CLEAN.replace(",7", ",7,8"), "row 3, column 4: '8' is in a column with no name"),
        (CLEAN + "1,2,3\n" * 300 + "1,2,3,4\n", "line 305"),
        (CLEAN + '1,2,"3', "a quote opens in row 5"),
        (GERMAN.replace("0,5", "0.5"), "row 4, column 'price': '0.5' is too large, or has another"),
        ("a;price\n1.234;5\n2.500;6\n", "row 2, column 'a': '1.234' may have a decimal mark"),
        (CLEAN.replace("length", "price"), "the name 'price' in columns 1 and 3"),
        (CLEAN.replace("price", "cost"), "no column 'price'; its columns include 'length'"),
        ("a,b,kind\n1,2,price\n3,4,other\n", "no column 'price'"),
        ("price\n1\n2\n", "no columns left"),
        ("a,price\n1,NA\n2,?\n", "every label is missing"),
        ("a,price\n5 kg,1\n300 g,2\n7 kg,3\n", "row 3, column 'a': '300 g' should have the unit"),
        ("a\tprice\n941\t1\n1.360\t2\n870\t3\n", "row 3, column 'a': '1.360' may have"),
        ("a,price\n01/02/2024,1\n03/04/2024,2\n", "row 2, column 'a': '01/02/2024' may start with"),
        ("a,price\n2024-01-02,1\n2024-02-31,2\n", "row 3, column 'a': '2024-02-31' is not a date"),
        ("a,price\n", "no rows of data"),
        ("", "is empty"),
        (CLEAN.encode("utf-16")[:-1], "truncated"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0\0", "binary data"),
    ],
    ids=lambda value: None if len(value) < 12 else "",
)
def test_a_fault_is_named(save, content, message):
    with pytest.raises(ValueError, match=r"data\.csv.*" + re.escape(message)):
        read_dataset(save(content), "price")


@pytest.mark.parametrize(
    ("content", "options", "x", "note"),
    [
        ("p,1,cat\nq,5,dog\n", {"target": "3", "ignore": ["1"]}, [[1], [5]], "row 1 is data"),
        ("2020,2021\n3,4\n", {}, [[2020, 2021], [3, 4]], "row 1 is data"),
        ("2020,2021\n3,4\n", {"target": "2021"}, [[3]], None),
        ("400,410,kind\n3,4,a\n", {"ignore": ["kind"]}, [[3, 4]], None),
        ("0,1,2,y\n3,4,5,6\n", {"target": "last"}, [[3, 4, 5]], "for the header"),
        ("a\n1 200\n2 300\n", {}, [[1200], [2300]], None),
        ("100 200 300\n101 201 301\n", {"target": "3"}, [[100, 200], [101, 201]], "is data"),
        (
            "a;b;c;y\n4,25;1,5;2,5;4\n2,5;3,5;0,5;1\n",
            {"target": "4"},
            [[4.25, 1.5, 2.5], [2.5, 3.5, 0.5]],
            None,
        ),
        ("n,a\np,1\nq,5\nr,2\nAll,8\n", {"ignore": ["n"]}, [[1], [5], [2]], "left out row 5"),
        ("a\n1001\n1005\n1002\n1003\n", {}, [[1001], [1005], [1002], [1003]], None),
        ("a\n1\n2\n3\n6\n", {}, [[1], [2], [3], [6]], None),
    ],
)
def test_a_doubtful_reading_gets_a_note(save, content, options, x, note):
    data = read_dataset(save(content), labelled=False, **options)
    assert data.x.tolist() == x
    assert [note in each for each in data.notes] == ([True] if note else [])


def test_the_decimal_option_settles_a_doubt(save):
    path = save("a;price\n1.234;5\n")
    assert [read_dataset(path, "price", decimal=mark).x.item() for mark in ".,"] == [1.234, 1234]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a\nb c\na\n", {}, ["a", "b c", "a"]),
        ("My labels\n\nkind\na\nb\na\n", {}, ["a", "b", "a"]),
        ("y\n1\n2\n3.5\n", {}, [1, 2, 3.5]),
        ("1,5\n2\n3,5\n", {"decimal": ","}, [1.5, 2, 3.5]),
        ("id,Kind\n0,a\n1,b\n2,a\n", {"target": "kind"}, ["a", "b", "a"]),
        ("name,kind\nx,a\ny,b\nz,a\n", {"target": "kind"}, ["a", "b", "a"]),
        ("1\n2\n3+\n", {"classes": True}, ["1", "2", "3+"]),
        ("a\nb\na\nb\n", {}, "4 labels for 3 points"),
        ("y\n1\n2\n", {}, "row 1, column 1: 'y' is not a number"),
        ("0,1\n1,0\n2,1\n", {}, "has 2 columns"),
    ],
)
def test_labels_in_a_file_of_their_own(save, content, options, expected):
    files = {"path": save("a,b\n1,2\n3,4\n5,6\n"), "labels": save(content, "labels.txt")}
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=rf"labels\.txt.*{expected}"):
            read_dataset(**files, **options)
    else:
        assert read_dataset(**files, **options).y.tolist() == expected


@pytest.mark.parametrize("limit", ["LARGEST_TABLE_BYTES", "MOST_COLUMNS", "MOST_NUMBERS"])
def test_limits(save, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(ValueError, match=r"the limit (for a table )?is 2"):
        read_dataset(save(CLEAN), "price")


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["", ",", ".17e"]))
def test_every_float_comes_back_exactly(value, style):
    text = format(value, style)
    assert numerals.parse([text], ".")[0] == value
    assert numerals.parse([text.translate(str.maketrans(".,", ",."))], ",")[0] == value
