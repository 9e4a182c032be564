"""The policies being served. It follows their files, and never drops a good one for a bad one."""

import logging
import marshal
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from poise.errors import PolicyError, RequestError
from poise.files import replacing
from poise.policy import Policy
from poise.policy.metadata import is_ours
from poise.policy.model_file import ModelFile
from poise.policy.policy import BUNDLED

log = logging.getLogger("poise")

# Another tool's file has no checksum, so only stillness shows that it is whole.
SETTLING_SECONDS = 1.0
RETRY_SECONDS = 3.0  # weights in another file may come late


@dataclass
class _Sighting:
    stamp: list[tuple[int, ...]]
    due: float  # when to look at it again, if it does not change
    problem: str | None = None


class Registry:
    def __init__(self, source: Path | None, onnx_output: str | None, shelf: Path | None) -> None:
        """Workers share the last good policies in the folder `shelf`, so that they all agree."""
        if source is None:
            log.warning("no policy was named, so the bundled CartPole policy is served")
        self.source, self._output, self._shelf = source or BUNDLED, onnx_output, shelf
        self._is_folder = self.source.is_dir()
        self._sightings: dict[str, _Sighting] = {}
        self.refused: set[str] = set()  # whose file is not what is served
        self.policies = {
            name: Policy.load(_only(paths), onnx_output) for name, paths in self._files().items()
        }
        if not self.policies:
            raise PolicyError(f"{self.source} holds no NAME.onnx and no NAME/policy.onnx")
        self.default = next(iter(self.policies)) if len(self.policies) == 1 else "policy"
        for name, policy in self.policies.items():
            self._shelve(name, policy)
            log.info("loaded a policy", extra={"policy": name, "version": policy.version})

    def catch_up(self) -> None:
        """A worker that replaces another begins with what the others serve."""
        if self._shelf:
            names = [path.stem for path in self._shelf.glob("*.kept")]
            self.policies = {name: policy for name in names if (policy := self._last_good(name))}

    def refresh(self) -> list[str]:
        """Look at the files once. Gives the names of those that were refused just now."""
        files, now, refused = self._files(), time.monotonic(), []
        for name in sorted({*files, *self.policies, *self._sightings}):
            paths, seen = files.get(name, []), self._sightings.get(name)
            stamp = self._stamp(name, paths)
            if seen is None or seen.stamp != stamp:
                self._sightings[name] = _Sighting(stamp, now + SETTLING_SECONDS)
                with suppress(PolicyError, RequestError):
                    if is_ours((file := ModelFile.read(_only(paths))).content):
                        self._swap(name, file)
            elif now >= seen.due:
                problem = self._settle(name, paths)
                if problem and problem != seen.problem:
                    refused.append(name)
                    about = {"policy": name, "reason": problem}
                    log.error("refused a policy file; the last good one stays", extra=about)
                seen.due, seen.problem = now + RETRY_SECONDS if problem else math.inf, problem
        return refused

    def _settle(self, name: str, paths: list[Path]) -> str | None:
        """Gives the reason, if the file is refused."""
        if not paths and (name != self.default or name not in self.policies):
            self._retire(name)
            return None
        try:
            self._swap(name, ModelFile.read(_only(paths)))
        except (PolicyError, RequestError) as error:
            if kept := self._last_good(name):
                self.policies[name] = kept
            self.refused.add(name)
            return str(error)
        return None

    def _swap(self, name: str, file: ModelFile) -> None:
        old = self.policies.get(name)
        if old is None or old.file != file:
            new = Policy(file, self._output)
            if old:
                _check_fits(old, new)
            self._shelve(name, new)
            self.policies[name] = new
            log.info("loaded a policy", extra={"policy": name, "version": new.version})
        self.refused.discard(name)

    def _retire(self, name: str) -> None:
        del self._sightings[name]
        self.refused.discard(name)
        if self.policies.pop(name, None):
            log.info("retired a policy, as its file is gone", extra={"policy": name})
        if self._shelf:
            (self._shelf / f"{name}.kept").unlink(missing_ok=True)

    def _files(self) -> dict[str, list[Path]]:
        if not self._is_folder:
            return {self.source.stem: [self.source]}
        found: dict[str, list[Path]] = {}
        for path in sorted(
            [*self.source.glob("[!.]*.onnx"), *self.source.glob("[!.]*/policy.onnx")]
        ):
            name = path.stem if path.parent == self.source else path.parent.name
            found.setdefault(name, []).append(path)
        return found

    def _stamp(self, name: str, paths: list[Path]) -> list[tuple[int, ...]]:
        weights = self.policies[name].file.weights if name in self.policies else {}
        beside = [file for path in paths for file in map(path.with_name, weights)]
        stamp: list[tuple[int, ...]] = []
        for path in paths + beside:
            with suppress(OSError):
                stat = path.stat()
                stamp.append((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
        return stamp

    def _shelve(self, name: str, policy: Policy) -> None:
        if self._shelf is None:
            return
        kept = self._shelf / f"{name}.kept"
        try:
            with FileLock(self._shelf / "lock"), replacing(kept) as file:
                marshal.dump((policy.file.content, policy.file.weights), file)
        except OSError as error:
            kept.write_bytes(b"")  # an older copy would mislead
            log.warning("cannot share the policy between workers: %s", error)

    def _last_good(self, name: str) -> Policy | None:
        mine = self.policies.get(name)
        with suppress(OSError, EOFError):
            if self._shelf:
                file = ModelFile(*marshal.loads((self._shelf / f"{name}.kept").read_bytes()))
                return mine if mine and mine.file == file else Policy(file, self._output)
        return mine


def _only(paths: list[Path]) -> Path:
    if len(paths) != 1:
        raise PolicyError(f"{paths[0]} and {paths[1]} share a name" if paths else "it is missing")
    return paths[0]


def _check_fits(old: Policy, new: Policy) -> None:
    """Requests that the old policy answers must go on working, and mean the same."""
    before, after = old.metadata, new.metadata
    problem = before.clash(after)
    if (old.space.layout, before.action_space) != (new.space.layout, after.action_space):
        problem = "its state or action space differs"
    elif after.masked and not before.masked:
        problem = "it needs masks and the old one did not"
    if problem:
        raise PolicyError(f"{problem}; restart, or give it another name")
