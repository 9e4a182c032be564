"""A run's folder. No run overwrites another, and only one process writes to each."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from poise.errors import UsageError

_RUNS = Path("runs")
PLAN = "seeds.toml"  # of a run with `--seeds`
_FILES = (
    *("checkpoint.pt", "policy.onnx", "config.toml", "result.json", PLAN, "seeds"),
    *("episodes.csv", "evaluations.csv", "learning.csv", "training.png"),
)


def name_for(env: str | None) -> str:
    return re.sub(r"[^\w.-]+", "-", (env or "custom").rpartition(":")[2])


def new_folder(env: str | None) -> Path:
    """It has a higher number than any other, even if some have been deleted."""
    _RUNS.mkdir(exist_ok=True)
    while True:
        folder = _numbered(env, max(_numbers(env), default=0) + 1)
        with suppress(FileExistsError):  # another run took it just now
            folder.mkdir()
            return folder


def latest_folder(env: str | None) -> Path:
    begun = (n for n in _numbers(env) if _has_begun(_numbered(env, n)))
    return _numbered(env, max(begun, default=1))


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


def _has_begun(folder: Path) -> bool:
    return (folder / "checkpoint.pt").exists() or (folder / PLAN).exists()


def _numbered(env: str | None, number: int) -> Path:
    return _RUNS / (name_for(env) if number == 1 else f"{name_for(env)}-{number}")


def _numbers(env: str | None) -> list[int]:
    pattern = re.compile(re.escape(name_for(env)) + r"(?:-([1-9]\d*))?", re.IGNORECASE)
    matches = (pattern.fullmatch(path.name) for path in _RUNS.glob("*"))
    return [int(match[1] or 1) for match in matches if match]
