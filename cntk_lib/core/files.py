"""Write files so that they appear whole or not at all."""

import contextlib
import errno
import os
import re
import socket
import tempfile
import time
import uuid
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import psutil

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_PARTIAL = re.compile(r".+\.(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{8}\.partial")
_ABANDONED_AFTER = 24 * 3600  # seconds without a write; another machine's processes cannot be seen


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` once all has been written to the disk."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(path.parent)
    partial = path.with_name(f"{path.name}.{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            _settle(file)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Replace none of these files until all are on the disk, and then the last one first."""
    with contextlib.ExitStack() as stack:
        for path, content in contents.items():
            try:
                file = stack.enter_context(replacing(path))
                file.write(content)
                _settle(file)
            except OSError as error:
                with contextlib.suppress(OSError):  # closing tries the failed write once more
                    stack.__exit__(type(error), error, error.__traceback__)
                raise OSError(
                    f"cannot write {path}: {error.strerror}. No file was changed."
                ) from None


def _settle(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def remove_abandoned(folder: Path) -> None:
    """Delete what `replacing` left here in processes that were killed outright."""
    for path in folder.glob("*.partial"):
        if writer := _PARTIAL.fullmatch(path.name):
            dead = writer["host"] == _HOST and not psutil.pid_exists(int(writer["process"]))
            with contextlib.suppress(OSError):  # finished meanwhile, or another user's
                if dead or time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                    path.unlink()


def check_writable(folder: Path) -> None:
    """Fail now, not after hours of work, if the results could not be written."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise OSError(f"cannot write into {folder}: {error.strerror}") from None
