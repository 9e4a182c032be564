"""A policy's files, which are all the loop's state. Each change is one rename: a kill is safe."""

import json
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from poise.errors import UsageError
from poise.files import replacing
from poise.policy.model_file import ModelFile
from poise.policy.siblings import CANDIDATE, WITHDRAWN, name_of, sibling

_USUAL_NAME = "policy"
_COPYING_SECONDS = 60


class PolicyFiles:
    def __init__(self, path: Path) -> None:
        """`path` is the policy's file, which need not exist yet, or a folder with only one."""
        if path.is_dir():
            path = _only_policy(path)
        if path.suffix != ".onnx":
            raise UsageError(f"POLICY is the served file, such as live/NAME.onnx; got {path}")
        self.incumbent = sibling(path, "")
        self.candidate = sibling(path, CANDIDATE)
        self.withdrawn = sibling(path, WITHDRAWN)
        self._endings = self.incumbent.with_name(f".{self.incumbent.stem}.trials.json")

    @property
    def names(self) -> list[str]:
        """Those by which a service may know it, the likeliest first."""
        stem = self.incumbent.stem
        return [self.incumbent.absolute().parent.name, stem] if stem == _USUAL_NAME else [stem]

    @property
    def is_candidate_fresh(self) -> bool:
        """Whether it may still be being copied."""
        return abs(time.time() - self.candidate.stat().st_mtime) < _COPYING_SECONDS

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Raises filelock's `Timeout` at once, if another process has them."""
        self.incumbent.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.incumbent.with_name(f".{self.incumbent.stem}.improving"), timeout=0):
            yield

    def trials_ended(self) -> dict[str, float]:
        """By candidate: the log's time until which its episodes have already been judged."""
        return json.loads(self._endings.read_bytes()) if self._endings.exists() else {}

    def end_trial(self, version: str, moment: float) -> None:
        ended = self.trials_ended() | {version: moment}
        with replacing(self._endings) as file:
            file.write(json.dumps(ended).encode())

    def promote(self) -> Path | None:
        """Gives where the old policy is kept."""
        kept = self._keep(self.incumbent) if self.incumbent.exists() else None
        self.candidate.replace(self.incumbent)
        self.withdrawn.unlink(missing_ok=True)
        return kept

    def way_back(self, kept: Path | None) -> str:
        """The command that undoes a promotion."""
        words = ("cp", kept, self.incumbent) if kept else ("mv", self.incumbent, self.withdrawn)
        return shlex.join(map(str, words))

    def withdraw(self, is_usable: bool = True) -> Path:
        """Gives where it is kept. With no policy beside it, the service still needs its spaces."""
        is_needed = is_usable and not self.incumbent.exists()
        try:
            kept = self._keep(self.candidate)
        except OSError:  # the disk is full, and a new name takes no room
            aside = self.candidate.with_name(f".{self.incumbent.stem}-{time.time_ns()}.onnx")
            return self.candidate.replace(self.withdrawn if is_needed else aside)
        if is_needed:
            self.candidate.replace(self.withdrawn)
        else:
            self.candidate.unlink()
        return kept

    def _keep(self, path: Path) -> Path:
        file = ModelFile(path.read_bytes(), {})
        kept = path.parent / "retired" / f"{self.incumbent.stem}-{file.version}.onnx"
        kept.parent.mkdir(exist_ok=True)
        with replacing(kept) as copy:
            copy.write(file.content)
        return kept


def _only_policy(folder: Path) -> Path:
    names = {name_of(file.stem) for file in folder.glob("[!.]*.onnx")} or {_USUAL_NAME}
    if len(names) > 1:
        raise UsageError(f"{folder} has the policies {', '.join(sorted(names))}; give one's file")
    return folder / f"{names.pop()}.onnx"
