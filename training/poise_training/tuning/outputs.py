"""A search's files. It replaces only what it wrote itself, and nobody has changed since."""

import hashlib
import itertools
import os
from contextlib import suppress
from pathlib import Path

import optuna
from filelock import FileLock

from poise.files import replacing


def write(study: optuna.Study, files: dict[Path, bytes], config: Path | None) -> list[Path]:
    """If any name is taken, all get a number, as in `settings-2.toml`. `config` is the input."""

    def is_free(path: Path) -> bool:
        if not os.path.lexists(path):
            return True
        if not path.is_file() or (config and config.resolve() == path.resolve()):
            return False
        return _receipt(path, path.read_bytes()) in study.user_attrs

    # Workers that share a folder finish together.
    with FileLock(next(iter(files)).with_name(".search.lock")):
        names = ([_numbered(path, number) for path in files] for number in itertools.count(1))
        paths = next(paths for paths in names if all(map(is_free, paths)))
        for path, content in zip(paths, files.values(), strict=True):
            with suppress(optuna.exceptions.StorageInternalError):  # another machine was first
                study.set_user_attr(_receipt(path, content), True)
            with replacing(path) as file:
                file.write(content)
    return paths


def _numbered(path: Path, number: int) -> Path:
    return path if number == 1 else path.with_stem(f"{path.stem}-{number}")


def _receipt(path: Path, content: bytes) -> str:
    return f"wrote {path.name} {hashlib.sha256(content).hexdigest()}"
