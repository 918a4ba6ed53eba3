"""Arrays and folders of images."""

import gzip
import struct

import numpy as np
import pytest
from numpy.lib import format as npy
from PIL import Image
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from cntk_lib.data import limits, read_alike, read_dataset

X = np.random.default_rng(0).integers(0, 256, (6, 4, 5), dtype=np.uint8)
Y = np.array([0, 0, 0, 1, 1, 1], np.uint8)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


def test_every_kind_of_array_gives_the_same(tmp_path):
    np.save("x.npy", np.asfortranarray(X.astype(">f8")))
    np.save("flat.npy", X.reshape(6, -1))
    np.save("y.npy", Y[:, None])
    np.savez_compressed("usual.npz", X=X, y=Y)
    np.savez("split.npz", x_train=X, y_train=Y, x_test=X[:2], y_test=Y[:2])
    (tmp_path / "images").write_bytes(idx(X))
    (tmp_path / "labels.gz").write_bytes(gzip.compress(idx(Y)))
    for data in [
        read_dataset("x.npy", labels="y.npy"),
        read_dataset("flat.npy", labels="labels.gz", shape=(4, 5)),
        read_dataset("images", labels="y.npy"),
        read_dataset("usual.npz"),
        split := read_dataset("split.npz", "y_train"),
    ]:
        assert (data.x.tolist(), data.y.tolist()) == (X.tolist(), Y.tolist())
    assert "unused: 'x_test', 'y_test'" in split.notes[0]


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_a_pickle_is_never_loaded(tmp_path):
    np.save("x.npy", np.array([Trap()]))
    np.savez("x.npz", x=X, y=np.array([Trap()] * 6))
    for name in ("x.npy", "x.npz"):
        with pytest.raises(ValueError, match="pickled"):
            read_dataset(name)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
@pytest.mark.parametrize("kept", [0, 3, 20, 150, -1])
def test_truncated_arrays(tmp_path, name, kept):
    np.save("x.npy", X)
    np.savez("x.npz", x=X, y=Y)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:kept])
    with pytest.raises(ValueError, match=f"{name}.*truncated"):
        read_dataset(name, labelled=False)


def test_other_faults_in_arrays():
    with open("huge.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        npy.write_array_header_1_0(file, header)
    np.save("nan.npy", np.where(np.arange(6) == 4, np.nan, Y))
    np.save("inf.npy", np.where(np.arange(6) == 4, np.inf, Y))
    np.save("x.npy", X)
    np.save("short.npy", Y[:5])
    np.savez("two.npz", a=X, b=X)
    for path, options, message in [
        ("huge.npy", {}, "the limit is"),
        ("nan.npy", {}, r"nan\.npy has a NaN .* row 4"),
        ("x.npy", {"labels": "inf.npy"}, r"inf\.npy has a NaN or infinite .* row 4"),
        ("x.npy", {"labels": "short.npy"}, "5 labels for 6 points"),
        ("x.npy", {}, "has no labels"),
        ("x.npy", {"target": "y"}, "not a table"),
        ("x.npy", {"labels": "short.npy", "target": "y"}, r"short\.npy is not a table"),
        ("x.npy", {"shape": (3, 3)}, "20 numbers"),
        ("two.npz", {}, "--target"),
        ("missing.csv", {}, "does not exist"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_dataset(path, **options)


@pytest.fixture
def pets(tmp_path):
    for k, (pixels, label) in enumerate(zip(X, Y, strict=True)):
        (folder := tmp_path / "pets" / ["cat", "dog"][label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{k}.png")
    return tmp_path / "pets"


def test_images_however_they_are_stored(pets):
    (pets / "README.txt").write_text("pets")
    (pets / "cat" / "README.txt").write_text("cats")
    (pets / "cat" / ".DS_Store").write_text("")
    Image.fromarray(X[0].astype(np.uint16) * 257).save(pets / "cat" / "0.png")
    turned = Image.Exif()
    turned[0x0112] = 6  # a camera held upright
    Image.fromarray(np.rot90(X[1])).save(pets / "cat" / "1.png", exif=turned)
    data = read_dataset(pets)
    np.testing.assert_allclose(data.x, X / 255)
    assert data.y.tolist() == ["cat"] * 3 + ["dog"] * 3
    assert "skipped 3" in data.notes[0]

    Image.fromarray(X[2]).convert("RGBA").save(pets / "cat" / "2.png")
    np.testing.assert_allclose(read_dataset(pets).x, np.stack([X / 255] * 3, axis=1))


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("dog/4.png", lambda path: Image.new("L", (9, 4)).save(path), "9×4 .* is 5×4; --resize"),
        ("dog/4.png", lambda path: path.write_bytes(path.read_bytes()[:50]), "truncated"),
        ("dog/9.heic", lambda path: path.write_text("woof"), "is not an image"),
        ("stray.png", lambda path: Image.new("L", (5, 4)).save(path), "has no class"),
        ("dog/loop", lambda path: path.symlink_to(path.parent), "a folder that contains it"),
    ],
)
def test_faults_in_a_folder(pets, name, spoil, message):
    spoil(pets / name)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read_dataset(pets)


def test_the_order_of_images_is_stated_when_it_matters(pets):
    np.save("y.npy", Y)
    assert read_dataset(pets).notes == []
    for options in ({"labels": "y.npy"}, {"labelled": False}):
        assert "10.png before 2.png" in read_dataset(pets, **options).notes[-1]


def test_too_many_pixels(pets, monkeypatch):
    monkeypatch.setattr(limits, "MOST_NUMBERS", X.size - 1)
    with pytest.raises(ValueError, match="the limit is"):
        read_dataset(pets)


def test_arrays_become_float64_with_their_colours_first():
    colours = np.random.default_rng(1).random((6, 8, 8, 3), np.float32)
    np.savez("last.npz", x=colours, y=Y)
    np.savez("flat.npz", x=colours[:, 0, 0], y=np.where(np.arange(6) == 4, np.nan, Y))
    last, flat = read_dataset("last.npz"), read_dataset("flat.npz")
    assert last.x.tolist() == colours.transpose(0, 3, 1, 2).tolist()
    assert flat.x.tolist() == colours[[0, 1, 2, 3, 5], 0, 0].tolist()
    np.save("one.npy", colours[2])
    assert read_alike("one.npy", last.reading).x.tolist() == last.x[2:3].tolist()
    assert {last.features.dtype, flat.features.dtype} == {np.dtype(np.float64)}


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
def test_a_sparse_matrix_keeps_its_rows(form):
    dense = np.triu(X[:, 0])
    sparse.save_npz("x.npz", sparse.csr_matrix(dense).asformat(form))
    np.save("y.npy", Y)
    data = read_dataset("x.npz", labels="y.npy")
    assert (sparse.issparse(data.features), data.x.tolist()) == (True, dense.tolist())


def test_a_damaged_sparse_matrix_is_refused():
    parts = {"format": "csr", "shape": (1, 2), "data": [1.0], "indices": [7], "indptr": [0, 1]}
    np.savez("x.npz", **parts)
    np.savez("huge.npz", **parts | {"shape": (10**9, 2)})
    for name, message in [("x.npz", "truncated sparse matrix"), ("huge.npz", "the limit is")]:
        with pytest.raises(ValueError, match=message):
            read_dataset(name, labelled=False)


@pytest.mark.parametrize("first", [0, 1])
def test_libsvm_rows_to_predict_keep_the_coordinates_of_training(tmp_path, first):
    dense = np.tril(X[:, 0], -1)[:, :4].astype(float)  # the first row is empty
    dump_svmlight_file(dense, Y, "train", zero_based=not first, comment="a header")
    data = read_dataset("train")
    assert (data.x.tolist(), data.y.tolist()) == (dense.tolist(), Y.tolist())
    for row in (f"0 {first + 1}:2.5", f"{first + 1}:2.5 9:1\n"):
        (tmp_path / "new").write_text(row)
        assert read_alike("new", data.reading).x.tolist() == [[0, 2.5, 0, 0]]


def test_train_and_test_folders_are_no_classes(pets, tmp_path):
    (tmp_path / "all" / "zoo" / "Test" / "cat").mkdir(parents=True)
    Image.fromarray(X[0]).save("all/zoo/Test/cat/9.png")
    pets.rename("all/zoo/Train")
    data = read_dataset("all")
    assert data.y.tolist() == ["cat"] * 3 + ["dog"] * 3
    assert "read only all/zoo/Train" in data.notes[0].replace("\\", "/")


def test_images_are_resized_for_training_and_then_alike(pets):
    Image.new("L", (40, 9), 51).save(pets / "dog" / "4.png")
    data = read_dataset(pets, resize=(4, 5))
    np.testing.assert_allclose(data.x[3:], [X[3] / 255, np.full((4, 5), 0.2), X[5] / 255])
    Image.new("RGB", (7, 7), (102,) * 3).save("new.png")
    new = read_alike("new.png", data.reading)
    np.testing.assert_allclose(new.x, np.full((1, 4, 5), 0.4))
    assert new.y.tolist() == ["new.png"]
