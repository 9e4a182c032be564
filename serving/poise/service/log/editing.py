"""Read a log's files and overwrite lines in them, while the service appends and rotates.

A new line is padded to the old one's length. So no other line moves, and a full disk is no bar.
"""

import gzip
import os
import re
import shutil
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import lock_descriptor

from poise.errors import PoiseError
from poise.files import replacing
from poise.service.log.journal import LOCK

_BUFFER_BYTES = 1 << 20
_LINES_AT_ONCE = 100  # for which the service's writes wait
_PAUSE_SECONDS = 0.001  # in which they can take the lock

Edits = Mapping[int, bytes]  # what to write at each offset


class PlainFile:
    """It is held open, as rotation may rename or delete it."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path = path
        self._file = file
        self._size = os.fstat(file.fileno()).st_size

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """With their offsets. Not those that came after it was opened: one may be half written."""
        offset = self._file.seek(0)
        with open(self._file.fileno(), "rb", _BUFFER_BYTES, closefd=False) as buffered:
            while line := buffered.readline(self._size - offset):
                yield offset, line
                offset += len(line)

    def overwrite(self, edits: Edits) -> None:
        offsets = sorted(edits)
        for start in range(0, len(offsets), _LINES_AT_ONCE):
            with _between_appends(self._path.parent), self._keeping_times():
                for offset in offsets[start : start + _LINES_AT_ONCE]:
                    self._file.seek(offset)
                    if self._file.write(edits[offset]) < len(edits[offset]):
                        raise PoiseError(f"cannot write {self._path}: the disk is full")
            time.sleep(_PAUSE_SECONDS)
        os.fsync(self._file.fileno())

    @contextmanager
    def _keeping_times(self) -> Iterator[None]:
        descriptor = self._file.fileno()
        before = os.fstat(descriptor)
        yield
        with suppress(PermissionError):  # only its owner may
            target = descriptor if os.utime in os.supports_fd else self._path
            os.utime(target, ns=(before.st_atime_ns, before.st_mtime_ns))


class GzipFile:
    """The service never touches one, so a copy can take its place."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()

    def lines(self) -> Iterator[tuple[int, bytes]]:
        offset = 0
        try:
            with gzip.open(self._path) as file:
                for line in file:
                    yield offset, line
                    offset += len(line)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            advice = "wait if it is being compressed, or else mend or delete it"
            raise PoiseError(f"cannot read {self._path} ({error}); {advice}") from None

    def overwrite(self, edits: Edits) -> None:
        before = self._path.stat()
        with replacing(self._path) as copy:
            shutil.copymode(self._path, copy.name)
            with gzip.GzipFile("", "wb", compresslevel=6, fileobj=copy) as packed:
                for offset, line in self.lines():
                    new = edits.get(offset, b"")
                    packed.write(new + line[len(new) :])
            copy.flush()
            os.utime(copy.name, ns=(before.st_atime_ns, before.st_mtime_ns))
            with suppress(PermissionError, AttributeError):  # it takes root, and Unix
                os.chown(copy.name, before.st_uid, before.st_gid)


LogFile = PlainFile | GzipFile


def is_of(file_name: str, journal: str) -> bool:
    return bool(re.fullmatch(rf"{journal}(\.jsonl|-.*\.jsonl(\.gz)?)", file_name))


def paths_of(folder: Path, journal: str) -> list[Path]:
    """The oldest first, and the current one last, as a hyphen sorts before a dot."""
    return sorted(path for path in folder.iterdir() if is_of(path.name, journal))


@contextmanager
def opened(folder: Path, journal: str) -> Iterator[list[LogFile]]:
    """Its files, as they are at one moment."""
    with ExitStack() as stack:
        files: list[LogFile] = []
        with _between_appends(folder):
            for path in paths_of(folder, journal):
                if path.suffix == ".gz":
                    files.append(GzipFile(path))
                else:
                    file = stack.enter_context(path.open("r+b", buffering=0))
                    files.append(PlainFile(path, file))
        yield files


@contextmanager
def _between_appends(folder: Path) -> Iterator[None]:
    """The service's lock. It is not made here, as the service could not open another user's."""
    with ExitStack() as stack:
        with suppress(FileNotFoundError):
            lock = stack.enter_context((folder / LOCK).open("r+b"))
            lock_descriptor(lock.fileno(), poll_interval=0.0002)
        yield
