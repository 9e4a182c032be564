"""A run's folder. No run overwrites another, and only one process writes to each."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from poise.errors import UsageError

_FILES = ("checkpoint.pt", "policy.onnx", "config.toml", "episodes.csv", "training.png")


def name_for(env: str | None) -> str:
    return re.sub(r"[^\w.-]+", "-", (env or "custom").rpartition(":")[2])


def default_folders(env: str | None) -> Iterator[Path]:
    name = name_for(env)
    return (Path("runs", name if number == 1 else f"{name}-{number}") for number in count(1))


def new_folder(env: str | None) -> Path:
    for folder in default_folders(env):
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder


def latest_folder(env: str | None) -> Path:
    folders = default_folders(env)
    latest = next(folders)
    while (following := next(folders)).exists():
        latest = following
    return latest


@contextmanager
def claiming(folder: Path, resume: bool) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=1)
    except Timeout:
        raise UsageError(f"another process is training in {folder}") from None
    with lock:
        if not resume and (taken := [name for name in _FILES if (folder / name).exists()]):
            raise UsageError(
                f"{folder} already holds a run ({taken[0]}); choose another --out, or add --resume"
            )
        yield
