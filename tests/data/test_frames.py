"""Tables with gaps, categories, dates and footers, read for training and then for prediction."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import arff

from cntk_lib.data import read_alike, read_dataset


def shop(n=30):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "town": rng.choice(["Malmö", "New York", "Paris, TX", "a;b"], n),
            "day": pd.date_range("2024-01-03", periods=n, freq="5D"),
            "mass": np.where(rng.random(n) < 0.2, np.nan, rng.normal(0, 50, n).round(2)),
            "rooms": ["1", "2", "4+"] * (n // 3),
            "count": rng.integers(0, 5000, n).astype(float),
            "price": rng.normal(500, 90, n).round(1),
        }
    )


def values(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="data.csv"):
    with open(name, "w", encoding="utf-8") as file:
        file.write(text)
    return name


WAYS = st.fixed_dictionaries(
    {
        "style": st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("|", ".")]),
        "na_rep": st.sampled_from(["", "?", "NA", "#DIV/0!", "-"]),
        "header": st.booleans(),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    }
)


def write(table, path, way, **more):
    (sep, decimal), rest = way["style"], {k: v for k, v in way.items() if k != "style"}
    table.to_csv(path, sep=sep, decimal=decimal, index=False, **rest, **more)


@given(WAYS, WAYS, st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y"]), st.data())
def test_any_few_rows_read_as_they_did_in_training(tmp_path_factory, way, other, dates, data):
    folder, table = tmp_path_factory.mktemp("shop"), shop()
    table = table.assign(
        mass=table["mass"].sample(frac=1, random_state=data.draw(st.integers(0, 9))).values
    )
    write(table, folder / "train.csv", way, date_format=dates)
    trained = read_dataset(folder / "train.csv", "6")
    assert values(trained.features) == values(table.drop(columns="price"))
    assert trained.y.tolist() == table["price"].tolist()

    rows = data.draw(st.lists(st.integers(0, 29), min_size=1, max_size=3))
    new = table.iloc[rows] if data.draw(st.booleans()) else table.iloc[rows, :-1]
    if way["header"] and other["header"]:
        new = new[data.draw(st.permutations([*new]))].assign(remark="new")
    write(new, folder / "new.csv", other, date_format=dates)
    found = read_alike(folder / "new.csv", trained.reading).features
    assert values(found) == values(trained.features.iloc[rows])


def test_a_workbook_reads_as_its_table():
    table = shop()
    with pd.ExcelWriter("shop.xlsx") as writer:
        pd.DataFrame({"About": ["a shop"], "Year": [2024]}).to_excel(writer, sheet_name="Notes")
        table.to_excel(writer, sheet_name="Sales", startrow=2, startcol=1)
    for options in ({"target": "price"}, {"target": "last", "sheet": "sales"}):
        data = read_dataset("shop.xlsx", **options)
        assert values(data.features.assign(price=data.y)) == values(table)
    with pytest.raises(ValueError, match="sheets 'Notes', 'Sales': name one with --sheet"):
        read_dataset("shop.xlsx", "last")
    with pytest.raises(ValueError, match="damaged or truncated workbook"):
        read_dataset(saved("PK\x03\x04", "cut.xlsx"), "last")


def test_a_workbooks_numbers_do_not_take_the_decimal_comma_of_training():
    reading = read_dataset(saved("a\tb\ty\n1,5\t2\t3\n"), "y").reading
    pd.DataFrame({"a": [1.125], "b": [2]}).to_excel("new.xlsx", index=False)
    assert read_alike("new.xlsx", reading).x.tolist() == [[1.125, 2]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le", "utf-16-be"])
def test_letters_outside_ascii(tmp_path, encoding):
    text = "\ufeff" * ("16" in encoding) + "Größe;Wert\n1;œuf – 5 €\n2;“Ÿ”\n"
    (tmp_path / "data.csv").write_bytes(text.encode(encoding))
    data = read_dataset("data.csv", "wert")
    assert ([*data.features], data.y.tolist()) == (["Größe"], ["œuf – 5 €", "“Ÿ”"])


def test_arff_agrees_with_scipy():
    path = saved(
        "% a, b\n@RELATION r\n@ATTRIBUTE 'leaf size' REAL\n@attribute code {1,2}\n"
        "@attribute kind {'a, b',None}\n@DATA\n1.5,2,'a, b'\n% more\n?,1,None\n"
    )
    theirs, data = arff.loadarff(path)[0], read_dataset(path, "kind")
    np.testing.assert_array_equal(data.features["leaf size"], theirs["leaf size"])
    assert data.features["code"].tolist() == theirs["code"].astype(str).tolist()
    assert (data.y.tolist(), data.features.index.tolist()) == (["a, b", "None"], [7, 9])


def test_x_is_only_for_numbers():
    for text in ("a,y\n1,2\n?,3\n", "a,y\nu,2\nv,3\n"):
        with pytest.raises(ValueError, match=r"column 'a' .* has gaps, text or dates"):
            _ = read_dataset(saved(text), "y").x


NUMBERS = shop()[["mass", "count", "price"]]
NAMED = NUMBERS.assign(name=[f"r{k}" for k in range(30)])
FOOTERS = {
    "sum": NUMBERS.agg(["sum"]),
    "rounded mean": NUMBERS.agg(["mean"]).round(1),
    "sum and mean": NUMBERS.agg(["sum", "mean"]),
    "a mean among sums": NUMBERS.agg(["sum"]).assign(mass=NUMBERS["mass"].mean()),
    "only the label's sum": NUMBERS[["price"]].agg(["sum"]),
    "statistics": NUMBERS.agg(["mean", "std", "min", "max"]).reset_index(names="name"),
    "a word among numbers": pd.DataFrame({"mass": ["Total"], "price": [1.0]}),
}


@pytest.mark.parametrize("ignore", [[], ["name"]])
@pytest.mark.parametrize("name", FOOTERS)
def test_summaries_are_no_points(name, ignore):
    pd.concat([NAMED, FOOTERS[name]]).to_csv("data.csv", index=False)
    data = read_dataset("data.csv", "price", ignore=ignore)
    assert data.y.tolist() == NUMBERS["price"].tolist()
    assert "left out row" in data.notes[0]


def test_subtotals_are_no_points():
    def summed(part, name):
        return part[NUMBERS.columns].agg(["sum"]).assign(name=name)

    east, west = NAMED[:12], NAMED[12:]
    parts = [east, summed(east, "East Total"), west, summed(west, "Subtotal"), summed(NAMED, "All")]
    pd.concat(parts).to_csv("data.csv", index=False)
    assert read_dataset("data.csv", "price").y.tolist() == NUMBERS["price"].tolist()


def test_ordinary_rows_are_never_taken_for_summaries():
    rng = np.random.default_rng(0)
    for _ in range(60):
        n, width = rng.integers(4, 40), rng.integers(1, 4)
        table = pd.DataFrame(rng.integers(0, rng.choice([3, 10, 100]), (n, width))).add_prefix("c")
        table.assign(rating=rng.choice(["Poor", "Average", "Good", "Max"], n)).to_csv("data.csv")
        assert len(read_dataset("data.csv", "rating").y) == n


def classes(labels, **options):
    text = "".join(f"{k % 7}.5,{label}\n" for k, label in enumerate(labels))
    return read_dataset(saved(f"a,y\n{text}"), "y", **options).y.tolist()


@pytest.mark.parametrize("mark", ["", "NA", "None", "-", "<NA>", "#DIV/0!", "?", "n/a", "NaN"])
def test_rows_without_a_label_are_left_out(mark):
    assert classes(["yes", "no", mark, "Yes ", "YES.", "yes"]) == ["yes", "no", "yes", "yes", "yes"]
    assert classes([1.5, mark, 2, mark, mark, 3]) == [1.5, 2, 3]


@pytest.mark.parametrize(
    "labels",
    [
        ["+", "-"],
        ["None", "Fraud"],
        ["AA", "Aa", "aa"],
        [*"abcdeABCDE"],
        ["1", "2", "3+"],
        ["007", "12"],
    ],
    ids=" ".join,
)
def test_classes_that_only_look_like_gaps_or_misspellings(labels):
    assert classes(labels * 6) == labels * 6


def test_a_common_none_is_a_doubt_that_an_option_settles():
    labels = ["None", "Mild", "Severe"] * 6
    with pytest.raises(ValueError, match=r"6 labels are 'None'.*--categorical.*--missing 'None'"):
        classes(labels)
    assert classes(labels, categorical=["y"]) == classes(labels, categorical=["labels"]) == labels
    assert classes(labels, missing=["None"]) == ["Mild", "Severe"] * 6


def test_options_settle_the_other_doubts():
    path = saved("day,zip,size,y\n01/02/2024,0150,tiny,1\n03/04/2024,7010,-9,2\n,0150,3,2\n,0,4,1")
    with pytest.raises(ValueError, match="--dates dmy"):
        read_dataset(path, "y", ignore=["size"])
    data = read_dataset(path, "y", dates="mdy", missing=["tiny", "-9.0"], categorical=["zip"])
    assert values(data.features)[:2] == [
        [pd.Timestamp("2024-01-02"), "0150", None],
        [pd.Timestamp("2024-03-04"), "7010", None],
    ]


def test_a_table_of_text_alone():
    rows = "red,round,apple\nyellow,long,banana\nred,long,pepper\nred,round,apple\n"
    for text in (rows, f"colour,shape,fruit\n{rows}"):
        data = read_dataset(saved(text), "3")
        assert data.y.tolist() == ["apple", "banana", "pepper", "apple"]
        new = read_alike(saved("green,round\nyellow,long\n", "new.csv"), data.reading)
        assert values(new.features) == [["green", "round"], ["yellow", "long"]]
    with pytest.raises(ValueError, match="needs a header that names 'colour', 'shape'"):
        read_alike(saved("hue,form\nred,long\n", "new.csv"), data.reading)


def test_the_likely_labels_are_named():
    shop().rename(columns={"rooms": "Class", "price": "cost"}).to_csv("data.csv", index=False)
    with pytest.raises(ValueError, match=r"--target.*likely columns are 'Class', 'cost'"):
        read_dataset("data.csv")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("count\tmass\n1.234\t2\n", [[2, 1234]]),
        ("count,mass\n1.234,2\n", [[2, 1.234]]),
        ("count|mass\n1.234|2\n", [[2, 1234]]),
        ("Mass,COUNT,y\n1,2\n", [[1, 2]]),
        ("mass,count\n1,2\n,\n\n3,?\n,\n", [[1, 2], [None, None], [3, None]]),
        ("mass,count\n1,2\n```\n", [[1, 2]]),
        ("0,1,2\n", [[1, 2]]),
        (",2\n", [[None, 2]]),
        ("mass,y\n1,2\n", "has no column 'count', which the model needs"),
        ("weight,number\n1,2\n", "has no column 'mass', 'count'"),
        ("mass,count,count\n1,2,3\n", "two columns named 'count'"),
        ("1,2,3,4\n", "4 columns .* 3 with the label, or 2 without"),
        ("1,2,\n", "An empty last one leaves it unclear"),
        ("mass,count\nheavy,2\n", "row 2, column 'mass': 'heavy' is not a number"),
        ("mass,count\n5%,2\n", "'5%' should have no unit"),
    ],
)
def test_rows_to_predict(text, expected):
    reading = read_dataset(saved("y\tmass\tcount\n1\t2,5\t1.200\n0\t3\t7\n"), "y").reading
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            read_alike(saved(text), reading)
    else:
        assert values(read_alike(saved(text), reading).features) == expected


@pytest.mark.parametrize(
    ("training", "text", "expected"),
    [
        ("x;y\n1,5;2\n2,5;3\n", "1,5\n2,5\n", [[1.5], [2.5]]),
        ("x;y\n1,5;2\n2,5;3\n", "x\n1,5\n2,5\n", [[1.5], [2.5]]),
        ("x,y\nroom 1,2\nhall,3\n", "room 1\n", [["room 1"]]),
        ("a,b,y\n1,u,2\n2,v,3\n", "a,b\n5,u\n,New York\n", [[5, "u"], [None, "New York"]]),
        (
            "a,b,y\n1,u,2\n2,v,3\n",
            "a,b\n1,Poor\n3,Good\n2,Average\n",
            [[1, "Poor"], [3, "Good"], [2, "Average"]],
        ),
        ("b,a,y\nu,1,2\nu,2,3\n", "b,a\nu,1\nNew York,\n", [["u", 1], ["New York", None]]),
        ("b,a,c,y\nu,1,2,3\n", "Title\nu,1,2\nv,3,4\n", [["u", 1, 2], ["v", 3, 4]]),
        ("b,a,y\nu,1,2\nu,2,3\n", "u,\nv,3\n", [["u", None], ["v", 3]]),
        ("t,y\n13/02/2024,1\n03/04/2024,2\n", "t\n01/02/2024\n", [[pd.Timestamp("2024-02-01")]]),
    ],
)
def test_training_settles_what_a_few_rows_cannot(training, text, expected):
    reading = read_dataset(saved(training), "y").reading
    assert values(read_alike(saved(text), reading).features) == expected
