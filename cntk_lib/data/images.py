"""Read a folder of images, with one subfolder for each class."""

import contextlib
import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cntk_lib.data import limits

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "GIF", "WEBP", "PPM")
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx"}
_DOCUMENT = re.compile(r"(?i).*\.(txt|md|csv|tsv|json|xml|ya?ml|html)|readme|licen[cs]e")
_TRAIN = re.compile(r"(?i)(.*[ _-])?train(ing)?([ _-]?(set|data|images))?")
_TEST = re.compile(
    r"(?i)(.*[ _-])?(test(ing)?|val(id(ation)?)?|dev|eval|pred)([ _-]?(set|data|images))?"
)
_GREY = {"1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F"}


def is_image(path: Path) -> bool:
    return Image.registered_extensions().get(path.suffix.lower()) in _FORMATS


def read_images(
    folder: Path,
    notes: list[str],
    size: Sequence[int] | None = None,
    *,
    training: bool = False,
    grey: bool | None = None,
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """Pixels from 0 to 1, as (n, height, width) or (n, 3, height, width); classes; file names.

    Images come in the order of their paths, stretched to ``size`` if that is given. Only those for
    ``training`` have classes. By default they are ``grey`` if every file is.
    """
    if size is not None and (len(size) not in (1, 2) or min(size) < 1):
        raise ValueError(f"--resize takes a height and a width, as in 32x32, not {tuple(size)}")
    wanted = None if size is None else (size[-1], size[0])  # Pillow puts the width first
    folder = _training_folder(folder, notes) if training and folder.is_dir() else folder
    files = _listing(folder, notes) if folder.is_dir() else [folder]
    names = [path.relative_to(folder if folder.is_dir() else folder.parent) for path in files]
    all_grey = True
    for path in files:
        with _opened(path) as image:
            all_grey = all_grey and image.mode in _GREY
            limits.check_size(image.size, path)
            limits.check_size((len(files), 1 if all_grey else 3, *(wanted or image.size)), folder)
    grey = all_grey if grey is None else grey
    first = _pixels(files[0], grey, wanted)
    x = np.empty((len(files), *first.shape))
    for row, path in enumerate(files):
        if (pixels := _pixels(path, grey, wanted)).shape != first.shape:
            sizes = [f"{each.shape[-1]}×{each.shape[-2]}" for each in (pixels, first)]
            raise ValueError(
                f"{path} is {sizes[0]} pixels, but {files[0]} is {sizes[1]}; "
                "--resize 32x32, say, brings all to one size"
            )
        x[row] = pixels
    loose = [folder / name for name in names if len(name.parts) == 1]
    if training and 0 < len(loose) < len(files):
        raise ValueError(f"{loose[0]} has no class: move it into a subfolder")
    classes = [unicodedata.normalize("NFC", name.parts[0]) for name in names]
    paths = np.array([name.as_posix() for name in names], object)
    return x, np.array(classes, object) if training and not loose else None, paths


def _training_folder(folder: Path, notes: list[str]) -> Path:
    """Past a folder that only wraps the data, and into train/ if there is also a test/."""
    inside = [path for path in folder.iterdir() if path.is_dir() and not _is_clutter(path)]
    rest = [path for path in inside if not _TEST.fullmatch(path.name)]
    if len(inside) > len(rest) == 1 and _TRAIN.fullmatch(rest[0].name):
        notes.append(f"read only {rest[0]}, so that the other folders can test the result")
        return rest[0]
    wraps = len(inside) == 1 and any(path.is_dir() for path in inside[0].iterdir())
    return _training_folder(inside[0], notes) if wraps and not inside[0].is_symlink() else folder


def _is_clutter(path: Path) -> bool:
    return path.name.startswith(".") or path.name.lower() in _CLUTTER


def _listing(folder: Path, notes: list[str]) -> list[Path]:
    files: list[Path] = []
    skipped: list[Path] = []

    def visit(directory: Path, parents: frozenset[Path]) -> None:
        for path in sorted(directory.iterdir()):
            if _is_clutter(path):
                skipped.append(path)
            elif path.is_dir():
                if path.resolve() in parents:
                    raise ValueError(f"{path} is a link to a folder that contains it")
                before = len(files)
                visit(path, parents | {path.resolve()})
                skipped.extend([path] * (len(files) == before))
            elif _DOCUMENT.fullmatch(path.name) or (directory == folder and not is_image(path)):
                skipped.append(path)
            else:
                files.append(path)

    visit(folder, frozenset([folder.resolve()]))
    if not files:
        raise ValueError(f"{folder} holds no images")
    if skipped:
        notes.append(f"skipped {len(skipped)} hidden, empty or other entries, such as {skipped[0]}")
    return files


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # we have our own limit
            if not path.is_file():
                raise OSError("it is not a regular file")
            with Image.open(path, formats=_FORMATS) as image:
                yield image
    except Image.UnidentifiedImageError:
        raise ValueError(f"{path} is not an image in {', '.join(_FORMATS)} format") from None
    except (OSError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} cannot be read: {error}") from None


def _pixels(path: Path, grey: bool, size: tuple[int, int] | None) -> np.ndarray:
    with _opened(path) as stored:
        if stored.format != "MPO" and getattr(stored, "n_frames", 1) > 1:  # MPO: a camera's JPEG
            raise OSError("it has several frames")
        try:
            image = ImageOps.exif_transpose(stored)
        except ValueError as error:  # how some formats report a short file
            raise OSError(error) from None
    if image.mode[0] in "IF":  # Pillow would clip these to eight bits
        pixels = np.asarray(_sized(image.convert("F"), size), float)
        pixels /= 1 if image.mode == "F" else 65535
        return pixels if grey else np.stack([pixels] * 3)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    pixels = np.asarray(_sized(image.convert("L" if grey else "RGB"), size)) / 255
    return pixels if grey else pixels.transpose(2, 0, 1)


def _sized(image: Image.Image, size: tuple[int, int] | None) -> Image.Image:
    return image.resize(size or image.size, Image.Resampling.BILINEAR)
