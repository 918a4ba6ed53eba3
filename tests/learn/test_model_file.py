"""The saved model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import cntk_lib as ck

HERE = Path(__file__).parent
ROW = np.arange(48)
TABLE = pd.DataFrame(
    {
        "id": ROW,
        "size": np.where(ROW % 11, np.exp(2 * np.sin(ROW)), -999),
        "town": np.array(["Århus", "Łódź", None])[ROW % 3],
        "day": pd.date_range("2020-01-01", periods=48),
        "remark": [f"{('good', 'bad')[row % 2]} no{row}" for row in ROW],
    }
)
PRICE = np.sin(ROW) + ROW % 3
NEW = pd.DataFrame(
    {
        "remark": ["good", "bad, good"],
        "day": ["2020-01-10", None],
        "town": ["łódź", "Rome"],
        "size": [2.0, -999],
    }
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.npz"
    ck.KernelRegressor("ntk", scaling="log").fit(TABLE, PRICE).save(path)
    return path


def test_a_regressor_comes_back_whole(tmp_path):
    model = ck.KernelRegressor().fit(TABLE, np.c_[PRICE, ROW % 2 + PRICE], 1 + ROW % 4)
    model.about_["target"] = "price"
    model.save(tmp_path / "model")
    back = ck.load_model(tmp_path / "model")
    np.testing.assert_array_equal(back.predict(NEW, True), model.predict(NEW, True))
    for name in ("notes_", "about_", "ranking_", "error_", "columns_"):
        assert getattr(back, name) == getattr(model, name)


@pytest.mark.parametrize(
    "classes", [["=1", "b"], [False, True], [-1, 7], np.array(["a", "b"], "O")]
)
def test_a_classifier_of_images_keeps_its_classes(classes, tmp_path):
    x = np.random.default_rng(0).normal(size=(12, 2, 3, 3))
    model = ck.KernelClassifier(ck.ReluNTK().averaged(ck.Shifts(2))).fit(x, np.tile(classes, 6))
    model.save(tmp_path / "model.npz")
    back = ck.load_model(tmp_path / "model.npz")
    np.testing.assert_array_equal(back.predict_proba(x + 1), model.predict_proba(x + 1))
    assert repr(back.predict(x).tolist()) == repr(model.predict(x).tolist())


def test_a_frame_without_names_comes_back(tmp_path):
    table = pd.DataFrame(np.c_[np.sin(ROW), np.cos(ROW)])
    model = ck.KernelRegressor("laplace").fit(table, PRICE)
    model.save(tmp_path / "model.npz")
    back = ck.load_model(tmp_path / "model.npz")
    np.testing.assert_array_equal(back.predict(table.to_numpy()), model.predict(table[[1, 0]]))


def test_format_1_keeps_opening():
    """These files are never written again. The values are what they predicted when they were."""
    regressor = ck.load_model(HERE / "regressor_format_1.npz")
    expected = [[1.43950268, 1.03648378], [0.05484074, 0.33505371]]
    np.testing.assert_allclose(regressor.predict(NEW, True), expected, rtol=1e-6)
    classifier = ck.load_model(HERE / "classifier_format_1.npz")
    np.testing.assert_allclose(
        classifier.predict_proba(NEW)[:, 1], [0.11048504, 0.17152128], rtol=1e-6
    )
    assert classifier.classes_.tolist() == ["cheap", "dear"]


def test_a_changed_byte_is_noticed_or_harmless(saved, tmp_path):
    content, path = saved.read_bytes(), tmp_path / "changed.npz"
    expected, refusals = ck.load_model(saved).predict(NEW), []
    for place in range(0, len(content), 97):
        flipped = content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :]
        for changed in (flipped, content[:place]):
            path.write_bytes(changed)
            try:
                model = ck.load_model(path)
            except ValueError as error:
                refusals.append(str(error))
            else:
                np.testing.assert_array_equal(model.predict(NEW), expected)
    assert len(refusals) > len(content) / 97
    assert all(each.startswith(str(path)) for each in refusals)


@pytest.mark.parametrize(
    ("in_header", "in_arrays", "message"),
    [
        ({"format_version": 2}, {}, "format 2.*upgrade"),
        ({"format": "other"}, {}, "is not a model"),
        ({}, {"header": np.zeros(3)}, "is not a model"),
        ({"kernel": "rbf"}, {}, "damaged.*'rbf'"),
        ({"ranking": []}, {}, "damaged"),
        ({}, {"dual_coef": np.zeros((3, 1))}, "damaged.*shapes"),
        ({}, {"intercept": np.array([np.nan])}, "damaged.*not finite"),
        ({}, {"x_fit": np.array([{}])}, "damaged.*pickle"),
    ],
)
def test_foreign_newer_and_inconsistent_files_are_named(saved, in_header, in_arrays, message):
    with np.load(saved) as archive:
        arrays = dict(archive)
    text = json.dumps(json.loads(arrays["header"].tobytes()) | in_header)
    arrays["header"] = np.frombuffer(text.encode(), np.uint8)
    np.savez(saved.with_name("other.npz"), **arrays | in_arrays)
    with pytest.raises(ValueError, match=message):
        ck.load_model(saved.with_name("other.npz"))


def test_a_model_that_cannot_be_saved_leaves_the_old_file(saved):
    before = saved.read_bytes()
    with pytest.raises(ValueError, match="kernels that have a name"):
        ck.KernelRegressor(2 * ck.Laplace()).fit(TABLE, PRICE).save(saved)
    with pytest.raises(NotFittedError):
        ck.KernelRegressor().save(saved)
    assert saved.read_bytes() == before
