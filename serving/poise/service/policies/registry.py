"""The policies being served. It follows their files, and never drops a good one for a bad one."""

import logging
import math
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from poise.errors import PolicyError, RequestError, did_you_mean
from poise.policy.model_file import ModelFile
from poise.policy.policy import BUNDLED, Policy, refusing
from poise.policy.seals import is_ours
from poise.policy.siblings import ROLES, WITHDRAWN, name_of
from poise.policy.spaces import shown
from poise.service.policies.lineup import Lineup, line_up
from poise.service.policies.served import Served
from poise.service.policies.source import (
    DEFAULT_FILE,
    USUAL_NAME,
    Source,
    Stamp,
    only,
    stamp,
    unnamed_default,
)
from poise.service.policies.taster import Taster

log = logging.getLogger("poise")

# Another tool's file has no checksum, so only stillness shows that it is whole.
SETTLING_SECONDS = 1.0
RETRY_SECONDS = 3.0  # weights in another file may come late
_NAMES_SHOWN = 20


class LastGood(Protocol):
    """What workers share, so that they all agree on the last good file of each policy."""

    def versions(self) -> dict[str, str]: ...
    def get(self, name: str) -> ModelFile | None: ...
    def put(self, name: str, file: ModelFile | None) -> None: ...


@dataclass
class _Sighting:
    stamp: Stamp
    due: float = math.inf  # when to look at it again, if it does not change
    problem: str | None = None
    tried: str | None = None  # the version that had the problem


class Registry:
    def __init__(
        self, path: Path | None, onnx_output: str | None, shelf: LastGood | None = None
    ) -> None:
        if path is None:
            log.warning("no policy was named, so the bundled CartPole policy is served")
        self._source = Source(path or BUNDLED)
        self._output = onnx_output
        self._taster = Taster(onnx_output)
        self._shelf: LastGood | None = None  # workers inherit the first policies
        self._sightings: dict[str, _Sighting] = {}
        self._loaded: dict[str, Served] = {}  # by their files' stems
        # These are replaced and never changed, as threads read them.
        self._lineups: dict[str, Lineup] = {}
        self.served: dict[str, Served] = {}  # each policy's face
        self.refused: set[str] = set()  # whose file is not what is served
        self._files = self._source.files()
        self._load_first()
        self._publish()
        self._shelf = shelf
        self._present = set(self.served)
        self.default = self._source.named_default() or unnamed_default(self._present)

    def lineup(self, args: dict[str, str]) -> Lineup:
        """Of the policy that a path names."""
        lineup = self._lineups.get(args.get("policy", self.default or ""))
        if lineup is None:
            raise _no_such(args.get("policy"), sorted(self.served))
        if "version" in args and args["version"] != (version := lineup.face.policy.version):
            only_one = f"only version {version} of {lineup.face.name} is served"
            raise RequestError(only_one, "not_found")
        return lineup

    def lineups(self) -> dict[str, Lineup]:
        """By their policies' names, so without the candidates' own."""
        return {name: each for name, each in self._lineups.items() if name == each.face.name}

    def find(self, args: dict[str, str]) -> Served:
        return self.lineup(args).face

    def answering(self) -> list[Served]:
        """Candidates too."""
        return [lineup.incumbent for lineup in self._lineups.values() if lineup.incumbent]

    def catch_up(self) -> None:
        """A worker that replaces another begins with what the others serve."""
        for stem in self._shelf.versions() if self._shelf else ():
            self._take_last_good(stem)
        self._files = self._source.files()
        self._present = self._with_files()
        is_missing = self.default is not None and self.default not in map(name_of, self._files)
        otherwise = self.default if is_missing else unnamed_default(self._present)
        self.default = self._source.named_default() or otherwise
        for stem in sorted(self._loaded.keys() - self._files.keys(), reverse=True):
            if not self._must_stay(stem):
                self._drop(stem)
        self._publish()

    def refresh(self) -> list[str]:
        """Look at the files once. Gives the stems of those that were refused just now."""
        self._files = files = self._source.files()
        stems = sorted({*files, *self._loaded, *self._sightings})
        with closing(self._taster):
            refused = [stem for stem in stems if self._look(stem, files.get(stem, []))]
        self._publish()
        self._follow_default(self._with_files())
        return refused

    def _publish(self) -> None:
        self._lineups = line_up(self._loaded, self._files)
        self.served = {name: each.face for name, each in self.lineups().items()}

    def _with_files(self) -> set[str]:
        return set(map(name_of, self._files.keys() & self._loaded.keys()))

    def _must_stay(self, stem: str) -> bool:
        """Though its file is gone, as nothing else could answer at /act."""
        name = name_of(stem)
        if name != self.default or stem not in self._loaded:
            return False
        if stem == name:
            return name + WITHDRAWN not in self._files
        return sum(name + role in self._loaded for role in ROLES) == 1

    def _load_first(self) -> None:
        """Only the policy at /act, or the lack of any, can stop the start."""
        files = self._files
        needed = self._source.named_default()
        if needed and needed not in map(name_of, files):
            named_in = self._source.path / DEFAULT_FILE
            raise PolicyError(f"{named_in} names {needed}, which is missing; change or delete it")
        problems = {}
        with closing(self._taster):
            for name, paths in files.items():
                seen = self._sightings[name] = _Sighting(stamp(paths, ()))
                problem = self._try(name, paths, seen)
                if problem:
                    problems[name] = problem
        for name, problem in problems.items():
            if name == (needed or USUAL_NAME) or not self._loaded:
                raise PolicyError(f"cannot load the policy {files[name][0]}: {problem}")
            self._refuse(name, problem)
        if not self._loaded:
            raise PolicyError(f"{self._source.path} holds no NAME.onnx and no NAME/policy.onnx")

    def _look(self, name: str, paths: list[str]) -> bool:
        """Whether its file was refused just now."""
        weights = self._loaded[name].policy.file.weights if name in self._loaded else {}
        now = stamp(paths, weights)
        seen = self._sightings.get(name)
        if seen is None or seen.stamp != now:
            self._sightings[name] = _Sighting(now, time.monotonic() + SETTLING_SECONDS)
            self._take_if_sealed(name, paths)
            return False
        if time.monotonic() < seen.due:
            return False
        if not paths and not self._must_stay(name):
            self._retire(name)
            return False
        problem = self._try(name, paths, seen)
        return problem is not None and self._refuse(name, problem)

    def _take_if_sealed(self, name: str, paths: list[str]) -> None:
        """Its checksum shows it to be whole, so it need not settle."""
        with suppress(PolicyError), refusing():
            file = ModelFile.read(only(paths))
            if is_ours(file.content):
                self._swap(name, file)
                self._sightings[name].due = math.inf

    def _try(self, name: str, paths: list[str], seen: _Sighting) -> str | None:
        """Gives the reason, if the file is refused."""
        try:
            with refusing():
                file = ModelFile.read(only(paths))
                if seen.problem and file.version == seen.tried:
                    return seen.problem
                seen.tried = file.version
                self._swap(name, file)
        except PolicyError as error:
            return str(error)
        seen.due = math.inf
        return None

    def _refuse(self, name: str, problem: str) -> bool:
        """Whether that is news."""
        seen = self._sightings[name]
        is_news = problem != seen.problem
        seen.problem = problem
        seen.due = time.monotonic() + RETRY_SECONDS
        self._take_last_good(name)
        self.refused = self.refused | {name}
        if is_news:
            stays = "; the last good one stays" if name in self._loaded else ""
            log.error(f"refused a policy file{stays}", extra={"policy": name, "reason": problem})
        return is_news

    def _swap(self, name: str, file: ModelFile) -> None:
        old = self._loaded.get(name)
        if old is None or old.policy.version != file.version:
            if not is_ours(file.content):
                self._taster.check(file)
            new = Served(name_of(name), Policy(file, self._output))
            kin = (self._loaded.get(new.name + role) for role in ROLES)
            if earlier := next(filter(None, kin), None):
                new.check_may_follow(earlier)
            self._shelve(name, file)
            self._loaded[name] = new
            log.info("loaded a policy", extra={"policy": name, "version": file.version})
        self.refused = self.refused - {name}

    def _retire(self, name: str) -> None:
        if name in self._loaded:
            log.info("retired a policy, as its file is gone", extra={"policy": name})
        self._shelve(name, None)
        self._drop(name)

    def _drop(self, name: str) -> None:
        self._sightings.pop(name, None)
        self.refused = self.refused - {name}
        self._loaded.pop(name, None)

    def _shelve(self, name: str, file: ModelFile | None) -> None:
        try:
            if self._shelf:
                self._shelf.put(name, file)
        except OSError as error:
            log.warning("cannot share the policy between workers: %s", error)

    def _take_last_good(self, name: str) -> None:
        """Another worker may have seen a good file that this one missed."""
        ours = self._loaded[name].policy.version if name in self._loaded else None
        if self._shelf is None or self._shelf.versions().get(name) in (None, ours):
            return
        with suppress(PolicyError), refusing():
            if file := self._shelf.get(name):
                self._loaded[name] = Served(name_of(name), Policy(file, self._output))

    def _follow_default(self, present: set[str]) -> None:
        """/act depends on the files alone, so that a restart cannot move it."""
        named = self._source.named_default()
        default = named or unnamed_default(present)
        would_move = not named and self.default in self.served and default != self.default
        if would_move and present != self._present and self._pin_default():
            default = self.default
        if would_move and self.default not in present:  # its last good version stays
            default = self.default
        if default != self.default:
            log.warning("the policy at /act has changed", extra={"policy": default})
        self._present = present
        self.default = default

    def _pin_default(self) -> bool:
        try:
            self._source.name_default(str(self.default))
        except OSError as error:
            log.error(
                f"cannot keep {self.default} at /act; write its name in a file {DEFAULT_FILE} "
                f"beside the policies ({error.strerror})"
            )
            return False
        return True


def _no_such(name: str | None, known: list[str]) -> RequestError:
    problem = "name a policy, as in /policies/NAME/act"
    if name is not None:
        problem = f"there is no policy {shown(name)}"
    if len(known) > _NAMES_SHOWN:
        return RequestError(f"{problem}; /policies lists them", "not_found")
    hint = did_you_mean(name[:80], known) if name else ""
    return RequestError(f"{problem}{hint}; the policies are {', '.join(known)}", "not_found")
