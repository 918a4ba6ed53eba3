"""The saved model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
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


POINTS = ck.data.uniform_cube(20, (1, 4)).numpy()
CNN = ck.Conv((3,)), ck.Activation(torch.tanh), ck.AvgPool((2,)), ck.Flatten(), ck.Dense()


@pytest.mark.parametrize(
    "kernel",
    [
        (ck.Matern([1, 2, 3, 4], 2.5) * ck.ReluNTK() ** 2 + 1).normalised(),
        ck.Laplace().averaged(ck.Shifts() * ck.Reflections()) + ck.Gaussian().local(2),
        ck.Network(*CNN).ntk,
        ck.Hierarchical([2, 2]).nngp,
    ],
)
def test_any_kernel_of_the_library_is_saved(tmp_path, kernel):
    model = ck.KernelRegressor(kernel).fit(POINTS[3:], POINTS[3:].sum((1, 2)))
    model.save(tmp_path / "model.npz")
    loaded = ck.load_model(tmp_path / "model.npz")
    assert loaded.kernel_ == kernel
    np.testing.assert_array_equal(loaded.predict(POINTS), model.predict(POINTS))


def test_a_users_kernel_is_given_again_and_checked(tmp_path):
    def power(n):
        return ck.kernel(lambda x, y: (1 + x[:, 0] @ y[:, 0].T) ** n)

    model, path = ck.KernelRegressor(power(2)).fit(POINTS, POINTS.sum((1, 2))), tmp_path / "m.npz"
    model.save(path)
    loaded = ck.load_model(path, kernel=power(2))
    np.testing.assert_array_equal(loaded.predict(POINTS), model.predict(POINTS))
    for kernel, message in [(None, "holds no code"), (power(3), "is not the kernel")]:
        with pytest.raises(ValueError, match=message):
            ck.load_model(path, kernel=kernel)


@pytest.mark.parametrize("written", [{"class": "eval"}, {"function": "load"}, {"class": "Dense"}])
def test_a_file_can_name_nothing_but_kernels(saved, written):
    arrays = dict(np.load(saved))
    header = json.loads(arrays["header"].tobytes()) | {"kernel": written}
    np.savez(saved, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(ValueError, match="damaged"):
        ck.load_model(saved)


def test_a_model_that_cannot_be_saved_leaves_the_old_file(saved):
    before = saved.read_bytes()
    with pytest.raises(NotFittedError):
        ck.KernelRegressor().save(saved)
    assert saved.read_bytes() == before
