"""The files that may stand beside `NAME.onnx`. All that a trial is, is which of them exist."""

from pathlib import Path

CANDIDATE = ".candidate"  # it is on trial
WITHDRAWN = ".withdrawn"  # it only shows what a request looks like, while the caller's rule decides
ROLES = ("", CANDIDATE, WITHDRAWN)


def name_of(stem: str) -> str:
    """The name of the policy that a file belongs to."""
    name, dot, role = stem.rpartition(".")
    return name if name and dot + role in ROLES else stem


def sibling(path: Path, role: str) -> Path:
    return path.with_name(name_of(path.stem) + role + path.suffix)
