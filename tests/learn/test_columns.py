"""What becomes of each kind of column."""

import datetime

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import cntk_lib as ck
from cntk_lib.learn.columns import Columns
from cntk_lib.learn.encodings import gap_code

N = 200
RNG = np.random.default_rng(0)
SIZE = RNG.normal(50, 10, N).round(2)
CLASSES = np.repeat(["a", "b"], N // 2)


def encoded(training, new):
    return Columns.fit(pd.DataFrame({"c": training})).transform(pd.DataFrame({"c": new})).tolist()


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        ([1, 2, 9], [np.nan, 100], [[2], [100]]),
        ([1, None, 2, 9], [np.nan, 100], [[2, 1], [100, 0]]),
        (["1", "?", " 2", "9"], ["NA", 4.0], [[2, 1], [4, 0]]),
        (pd.array([1, None, 2, 9], "Int64"), [None], [[2, 1]]),
        ([*range(1, 12), -999], [-999, 3], [[6, 1], [3, 0]]),
        ([True, False, True], ["FALSE", "true", 1.0], [[0], [1], [1]]),
        ([True, False, True], ["yes", "No"], [[1], [0]]),
        (["yes", "no", "yes"], [True, False], [[1, 0], [0, 1]]),
        ([datetime.time(9, 30), datetime.time(11, 30)], ["21:15", None], [[21.25], [10.5]]),
        (["red", "Red ", "blue"], ["BLUE", "green", None], [[0, 1], [0, 0], [0, 0]]),
        (["1", "1", "2", "many"], [2.0, 1.0], [[0, 1, 0], [1, 0, 0]]),
        (pd.Categorical([7, 7, 3]), [3], [[0, 1]]),
        (["AA", "AA", "Aa", "aa"], ["Aa"], [[0, 1, 0]]),
        (["Male", "Male", "Café"], ["ＭＡＬＥ.", "Cafe\u0301"], [[1, 0], [0, 1]]),
        (["x", "x", None], [np.nan], [[0, 1]]),
        (["1970-01-02", "1970-01-04"], pd.to_datetime(["1970-01-11"]), [[10]]),
        (pd.to_datetime(["1970-01-01", "1970-01-02"]), ["1970-01-01T07:00+01:00"], [[0.25]]),
        (["1/13/1970", "1/2/1970"], ["2/1/1970"], [[31]]),
        ([[1], [1], [2, 3]], [[2, 3]], [[0, 1]]),
        (pd.to_timedelta([1, 2], "D"), pd.to_timedelta([12], "h"), [[0.5]]),
    ],
)
def test_new_rows_are_encoded_by_what_the_training_rows_showed(training, new, expected):
    assert encoded(training, new) == expected


def test_dates_a_week_apart_share_their_place_in_the_day_and_the_week():
    hours = pd.date_range("2020-01-01", periods=24 * 20, freq="h")
    first, later, other = np.array(encoded(hours, hours[[5, 5 + 24 * 7, 17]]))
    np.testing.assert_allclose(later - first, [7, 0, 0, 0, 0], atol=1e-8)
    np.testing.assert_allclose(other[1:3], -first[1:3], atol=1e-8)


def test_free_text_becomes_its_common_words():
    text = [f"{('Ford', 'fiat')[row % 2]} model{row} car" for row in range(N)]
    assert encoded(text, ["a FORD!", "fiat, ford", "tesla"]) == [[0, 1], [1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", RNG.choice(10**8, N)),
        ("PassengerId", np.arange(N) * 7),
        ("Unnamed: 0", np.arange(N)),
        ("patient", np.delete(np.arange(N + 1), 7)),
        ("subject", RNG.permutation(N + 50)[:N]),
        ("1", RNG.integers(10**6, 2 * 10**6, N)),
        ("code", [f"A{row:x}7" for row in range(N)]),
        ("alive", np.where(CLASSES == "a", "no", "yes")),
        ("coded", (CLASSES == "a") * 2.0),
        ("empty", np.nan),
        ("same", "x"),
    ],
)
def test_ids_and_copies_of_the_label_are_left_out_and_named(name, values):
    table = pd.DataFrame({name: values, "size": SIZE}, index=range(N))
    for times in (1, 2):
        columns = Columns.fit(pd.concat([table] * times), np.tile(CLASSES, times))
        assert columns.transform(table[["size"]])[:, 0].tolist() == SIZE.tolist()
        assert columns.used == ["size"]
        assert repr(name) in columns.notes[0]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("year", np.arange(1800, 1800 + N)),
        ("Time (s)", np.arange(N)),
        ("temperature_K", np.arange(200, 200 + N)),
        ("income", RNG.integers(10**5, 10**6, N)),
        ("1", RNG.integers(100, 1000, N) * 1000),
        ("count", RNG.integers(0, N, N)),
        ("acid", RNG.permutation(10 * N)[:N] / 7),
        ("store_id", RNG.integers(0, 5, N)),
        ("double", 2 * SIZE + 1),
    ],
)
def test_measurements_are_kept(name, values):
    table = pd.DataFrame({name: values, "other": RNG.random(N)})
    assert Columns.fit(table, SIZE).used == [name, "other"]


def test_a_table_of_pixels_keeps_its_blank_margins():
    pixels = np.pad(RNG.random((30, 60)), [(0, 0), (2, 2)])
    np.testing.assert_array_equal(Columns.fit(pd.DataFrame(pixels)).transform(pixels), pixels)


def test_keep_overrules_and_a_lone_counter_is_the_axis():
    table = pd.DataFrame({"trial": range(N), "size": SIZE, "noise": SIZE[::-1]})
    assert Columns.fit(table, SIZE).used == ["noise"]
    assert Columns.fit(table, SIZE, keep=["trial", "size"]).used == list(table)
    assert Columns.fit(table[["trial"]], SIZE).used == ["trial"]


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ([*SIZE, -200, -200], -200),
        ([*SIZE, 9999], 9999),
        ([*SIZE - 50, -999.9], -999.9),
        ([*range(18, 99), 99], None),
        ([*range(-200, 5000, 100), -200], None),
        ([*SIZE, -73], None),
        ([0, 0, 99], None),
    ],
)
def test_a_code_for_a_gap_lies_apart(values, code):
    assert gap_code(np.array(values, float)) == code


def test_a_label_is_a_gap_only_if_the_table_uses_its_code():
    coded = np.r_[SIZE[2:], -200, -200]
    assert Columns.fit(pd.DataFrame({"a": coded[::-1]})).unlabelled(coded).sum() == 2
    assert Columns.fit(pd.DataFrame({"a": SIZE})).unlabelled(coded).sum() == 0


@settings(max_examples=10)
@given(st.permutations(range(3)), st.lists(st.integers(0, N - 1), max_size=5))
def test_a_row_is_encoded_alike_in_any_company_and_order_of_columns(order, rows):
    table = pd.DataFrame(
        {"size": SIZE, "kind": CLASSES, "gappy": np.where(SIZE > 50, SIZE, np.nan)}
    )
    columns = Columns.fit(table)
    found = columns.transform(table.iloc[rows, order].assign(extra="x"))
    np.testing.assert_array_equal(found, columns.transform(table.to_numpy())[rows])


@pytest.mark.parametrize("convert", [np.array, torch.tensor, sparse.coo_array, list])
def test_arrays_are_coordinates_whose_gaps_are_filled(convert):
    x = convert([[0.0, 1], [1, np.nan], [2, 5]])
    assert Columns.fit(x).transform(x).tolist() == [[0, 1, 0], [1, 3, 1], [2, 5, 0]]


def test_images_pass_whole_and_a_wide_sparse_matrix_keeps_the_columns_in_use():
    images = RNG.integers(0, 255, (3, 2, 4, 4), np.uint8)
    np.testing.assert_array_equal(Columns.fit(images).transform(images), images)
    wide = sparse.csr_array(([1.0, 2.0], ([0, 1], [5, 10**7])))
    assert Columns.fit(wide).transform(wide).tolist() == [[1, 0], [0, 2]]


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        ({"a": [1, 2]}, {"b": [1]}, "missing here: 'a'"),
        ({"a": [1, 2]}, {"a": [1, "tall"]}, "'a' has 'tall' in row 1"),
        ({"a": [True, False]}, {"a": ["maybe"]}, "where True or False is expected"),
        ({"a": [1, 2]}, {"a": [np.inf]}, "'a' is infinite in row 0"),
        ({"a": [*SIZE, "12kg"]}, {}, "'a' has '12kg' in row 200"),
        ({"id": [1, 2]}, {}, "no column is left.*'id'"),
        ({1: [1, 2], "1": [3, 4]}, {}, "several columns are named '1'"),
        ({"a": ["1/2/2020", "1/3/2020"]}, {}, "'a' may have the day or the month first"),
        ({"a": []}, {}, "empty"),
    ],
)
def test_faults_are_named(training, new, message):
    with pytest.raises(ValueError, match=message):
        Columns.fit(pd.DataFrame(training)).transform(pd.DataFrame(new))


def test_a_category_that_sets_a_quantity_is_no_copy_of_it():
    kind = np.arange(N) % 4
    table = pd.DataFrame({"product": np.array([*"abcd"])[kind], "size": SIZE})
    for prices in ([1.5, 9.99, 3.2, 20], [10, 20, 30, 50]):
        assert ck.KernelRegressor().fit(table, np.take(prices, kind)).error_ < 1e-3
    assert Columns.fit(table, kind).used == ["size"]
    with pytest.raises(ValueError, match=r"no column is left.*keep"):
        Columns.fit(table.assign(size=kind), kind)


@pytest.mark.parametrize("labels", [np.arange(60) // 2 + 1, [f"c{row // 2}" for row in range(60)]])
def test_the_label_itself_is_left_out_however_rare_its_classes(labels):
    table = pd.DataFrame({"label": labels, "size": SIZE[:60]})
    assert ck.KernelClassifier().fit(table, labels).columns_.used == ["size"]


def test_nullable_types_keep_their_gaps_and_their_classes():
    table = pd.DataFrame({"a": pd.array([1, None, 3], "Int64"), "b": [True, False, True]})
    x = table.to_numpy()
    assert Columns.fit(x).transform(x).tolist() == [[1, 1, 0], [2, 0, 1], [3, 1, 0]]
    assert ck.KernelClassifier().fit(table, table["b"].astype("boolean")).classes_.dtype == bool
    with pytest.raises(ValueError, match="row 1"):
        ck.KernelClassifier().fit(table, pd.Series(["a", None, "b"], dtype="string"))


def test_a_signal_keeps_its_blank_margins_and_loses_its_id():
    x, kernel = (
        np.pad(np.c_[SIZE, SIZE[::-1]], [(0, 0), (1, 2)]),
        ck.Laplace(9).averaged(ck.Shifts()),
    )
    table, y = pd.DataFrame(x).assign(id=range(N)), np.sin(SIZE / 9)
    curves = [ck.assess(kernel, each, y, [20, 40], repeats=2).curve.mean for each in (x, table)]
    np.testing.assert_allclose(*curves)
    np.testing.assert_allclose(
        *(ck.KernelRegressor(kernel).fit(e, y).predict(e) for e in (x, table))
    )


@pytest.mark.parametrize(
    "column",
    [
        ["13/01/2020", *(f"{1 + row % 12}/{1 + row % 7}/2020" for row in range(1, N))],
        ["many", *(str(row % 3) for row in range(1, N))],
    ],
)
def test_a_split_that_lacks_the_one_telling_row_reads_the_column_as_the_table_does(column):
    table = pd.DataFrame({"column": column, "size": SIZE})
    found = ck.assess("laplace", table, 2 * SIZE, [40], test_size=150, repeats=4)
    assert found.curve.mean[0] < found.baseline / 2


def test_truths_and_times_of_day_are_saved(tmp_path):
    table = pd.DataFrame(
        {"open": SIZE > 50, "at": [f"{row % 24}:{row % 60:02}" for row in range(N)]}
    )
    model = ck.KernelRegressor().fit(table, SIZE)
    model.save(tmp_path / "model.npz")
    assert ck.load_model(tmp_path / "model.npz").columns_ == model.columns_
