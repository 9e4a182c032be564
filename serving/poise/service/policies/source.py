"""The file or the folder that the service was given: which files it holds, by what names."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from poise.errors import PolicyError
from poise.files import decode
from poise.policy.siblings import ROLES, name_of, sibling

USUAL_NAME = "policy"
DEFAULT_FILE = ".default"  # it holds the name of the policy at /act

Stamp = list[tuple[int, ...]]


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_folder = path.is_dir()

    def files(self) -> dict[str, list[str]]:
        """By stem, each policy before its candidate. A `Path` of each would be most of the cost."""
        if not self._is_folder:
            paths = [sibling(self.path, role) for role in ROLES]
            there = [path for path in paths if os.path.lexists(path)] or paths[:1]
            return {_name(path.stem): [str(path)] for path in there}
        found: dict[str, list[str]] = {}
        for entry in self._entries():
            if entry.name.endswith(".onnx") and not _is_folder(entry):
                stem = entry.name.removesuffix(".onnx")
                found.setdefault(_name(stem), []).append(entry.path)
                continue
            for role in ROLES:
                if os.path.lexists(nested := f"{entry.path}{os.sep}{USUAL_NAME}{role}.onnx"):
                    found.setdefault(_name(entry.name + role), []).append(nested)
        return dict(sorted(found.items()))

    def named_default(self) -> str | None:
        if not self._is_folder:
            return name_of(_name(self.path.stem))
        with suppress(OSError, UnicodeError):
            if (self.path / DEFAULT_FILE).is_file():
                return decode((self.path / DEFAULT_FILE).read_bytes()).strip() or None
        return None

    def name_default(self, name: str) -> None:
        """Every worker may do this at once, so each writes a file of its own first."""
        staged = self.path / f"{DEFAULT_FILE}.{os.urandom(6).hex()}"
        try:
            staged.write_bytes(f"{name}\n".encode())
            staged.replace(self.path / DEFAULT_FILE)
        finally:
            staged.unlink(missing_ok=True)

    def _entries(self) -> list[os.DirEntry[str]]:
        with suppress(OSError), os.scandir(self.path) as entries:
            return sorted((each for each in entries if each.name[0] != "."), key=os.fspath)
        return []


def unnamed_default(names: Collection[str]) -> str | None:
    """The policy at /act, where nothing names one."""
    if len(names) == 1:
        return next(iter(names))
    return USUAL_NAME if USUAL_NAME in names else None


def only(paths: list[str]) -> Path:
    if len(paths) != 1:
        raise PolicyError(f"{paths[0]} and {paths[1]} share a name" if paths else "it is missing")
    return Path(paths[0])


def stamp(paths: list[str], beside: Iterable[str]) -> Stamp:
    """It changes when these files do, or those with the names `beside` next to them."""
    stamps: Stamp = []
    for path in paths + [str(Path(path).with_name(name)) for path in paths for name in beside]:
        with suppress(OSError):
            stat = os.stat(path)  # noqa: PTH116
            stamps.append((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return stamps


def _is_folder(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):  # such as a link to itself
        return entry.is_dir()
    return False


def _name(stem: str) -> str:
    """A file's name need not be text, and JSON must be."""
    return os.fsencode(stem).decode(errors="replace")
