"""`poise forget`: erase a group's, an episode's or a decision's lines from the decision log."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import orjson
from filelock import FileLock

from poise.errors import PoiseError, UsageError
from poise.policy.spaces import Json
from poise.service.log.decision_log import episode_tag
from poise.service.log.editing import LogFile, is_of, opened, paths_of
from poise.service.log.lines import Line, parse, split_id

_JOURNALS = ("decisions", "made-up")
# A pending tombstone says which is being erased. With the second, the rest of the episode stays.
_EPISODE = "episode"
_DECISION = "decision"


@dataclass
class Erased:
    decisions: int = 0
    outcomes: int = 0
    torn_lines: int = 0
    unmatched: list[str] = field(default_factory=list)  # such as "group 7"
    other_copies: list[str] = field(default_factory=list)

    def figures(self) -> Json:
        return asdict(self)

    def summary(self) -> str:
        counts = [_counted(self.decisions, "decision"), _counted(self.outcomes, "outcome")]
        lines = [f"Erased {' and '.join(counts)}."]
        if self.torn_lines:
            lines.append(f"Erased {_counted(self.torn_lines, 'torn line')} too.")
        elif not (self.decisions or self.outcomes):
            lines = ["Nothing was erased."]
        if self.unmatched:
            lines.append(f"Nothing in the log matches {', '.join(self.unmatched)}.")
        if self.other_copies:
            names = ", ".join(self.other_copies)
            lines.append(f"Warning: these may be copies of the log, and were left alone: {names}")
        return "\n".join(lines)


class Subjects:
    """The ids that are to be forgotten."""

    def __init__(
        self, groups: Iterable[str], episodes: Iterable[str], decisions: Iterable[str]
    ) -> None:
        self.groups = set(groups)
        self.episodes = set(episodes)
        self.decisions = {split_id(each)[0] for each in decisions}
        self.tags = set(map(episode_tag, self.episodes))
        ids = self.groups | self.episodes | self.decisions
        if not ids or "" in ids:
            raise UsageError("say what to forget, with --group ID, --episode ID or --decision ID")
        self._quoted = list(map(orjson.dumps, ids))

    def are_named_in(self, line: Line) -> bool:
        return (
            line.group in self.groups
            or line.episode in self.episodes
            or line.decision in self.decisions
            or any(quoted in line.torn for quoted in self._quoted)
        )

    def unmatched(self, lines: list[Line]) -> list[str]:
        tags = {line.tag for line in lines}
        left = {
            "group": self.groups - {line.group for line in lines},
            "episode": {each for each in self.episodes if episode_tag(each) not in tags},
            "decision": self.decisions - {line.decision for line in lines},
        }
        return [f"{kind} {each}" for kind, ids in left.items() for each in sorted(ids)]


def forget(log: Path, subjects: Subjects) -> Erased:
    """`log` is the service's folder. Lines that come after this has begun stay."""
    if not (log.is_dir() and _paths(log)):
        raise UsageError(f"{log} is no decision log; give the folder of `serve --decision-log`")
    lines: list[Line] = []
    with FileLock(log / ".forget.lock"):  # or each would replace the other's gzipped files
        before = _paths(log)
        for name in _JOURNALS:
            with opened(log, name) as files:
                lines += _Erasure(files, subjects).carry_out()
    if packed := [path for path in _paths(log) - before if path.suffix == ".gz"]:
        raise PoiseError(f"{packed[0]} was compressed meanwhile, and may have the lines; run again")
    return Erased(
        decisions=sum(x.is_decision and (not x.is_tombstone or bool(x.pending)) for x in lines),
        outcomes=sum(line.is_outcome for line in lines),
        torn_lines=sum(bool(line.torn) for line in lines),
        unmatched=subjects.unmatched(lines),
        other_copies=_other_copies(log),
    )


class _Erasure:
    """Of one journal. Its lines are joined as the log's readers join them."""

    def __init__(self, files: list[LogFile], subjects: Subjects) -> None:
        self._subjects = subjects
        related = _related_lines(files, subjects)
        self._decisions = [line for line in related if line.is_decision]
        self._owners = _owners(related)
        # The episodes with outcomes whose decisions were lost, or deleted by rotation.
        self._with_strays = {(x.policy, x.tag) for x, owner in self._owners.items() if not owner}
        self._scopes: dict[str | None, str] = {}  # of each decision that goes
        for episode in self._episodes():
            self._scopes |= self._chosen(episode)

    def carry_out(self) -> list[Line]:
        """Gives the lines that went. In this order, what a kill leaves still leads to the rest."""
        decisions = [line for line in self._decisions if line.decision in self._scopes]
        others = list(self._others(decisions))
        groups = self._subjects.groups
        _overwrite([line for line in decisions if line.group not in groups], self._pending)
        _overwrite([line for line in decisions if line.group in groups], self._pending)
        _overwrite(others, lambda _line: b"")
        _overwrite(decisions, self._tombstone)
        return decisions + others

    def _episodes(self) -> Iterator[list[Line]]:
        """The decisions of each. An id that goes on after `done` begins another."""
        endings = {owner for line, owner in self._owners.items() if line.is_done}
        under_way: dict[tuple[str | None, str | None], list[Line]] = defaultdict(list)
        for line in self._decisions:
            under_way[line.policy, line.episode].append(line)
            if line.episode is None or line.decision in endings:
                yield under_way.pop((line.policy, line.episode))
        yield from under_way.values()

    def _chosen(self, episode: list[Line]) -> dict[str | None, str]:
        subjects = self._subjects
        first = episode[0]
        whole = {line.decision: _EPISODE for line in episode}
        if first.episode in subjects.episodes or any(x.group in subjects.groups for x in episode):
            return whole
        chosen = {
            line.decision: line.pending or _DECISION
            for line in episode
            if line.pending or line.decision in subjects.decisions
        }
        has_more = any(not (line.is_tombstone or line.decision in chosen) for line in episode)
        has_strays = (first.policy, first.tag) in self._with_strays
        return whole if chosen and not (has_more or has_strays) else chosen

    def _others(self, decisions: list[Line]) -> Iterator[Line]:
        """The outcomes and torn lines that go with them."""
        subjects = self._subjects
        gone = {(x.policy, x.tag) for x in decisions if self._scopes[x.decision] == _EPISODE}
        for line, owner in self._owners.items():
            is_of_gone = line.tag in subjects.tags or (line.tag and (line.policy, line.tag) in gone)
            goes = owner in self._scopes if owner else is_of_gone
            if goes or subjects.are_named_in(line):
                yield line

    def _pending(self, line: Line) -> bytes:
        return line.tombstone(episode=line.episode, pending=self._scopes[line.decision])

    def _tombstone(self, line: Line) -> bytes:
        """With its episode's id, it tells readers to leave out what stays of that episode."""
        is_partial = self._scopes[line.decision] == _DECISION
        return line.tombstone(episode=line.episode if is_partial else None)


def _related_lines(files: list[LogFile], subjects: Subjects) -> list[Line]:
    """All that have the subjects' ids or those of their episodes, in order."""
    episodes = set(subjects.episodes)
    decisions = set(subjects.decisions)

    def is_lead(fields: Json) -> bool:
        is_named = fields.get("group") in subjects.groups or _is_among(fields, subjects.decisions)
        return is_named or "pending" in fields

    for line in _lines(files, is_lead):
        if line.episode:
            episodes.add(line.episode)
        if line.decision:
            decisions.add(line.decision)
    tags = set(map(episode_tag, episodes))

    def is_related(fields: Json) -> bool:
        return (
            "torn" in fields
            or fields.get("episode") in episodes
            or fields.get("decision", "")[-8:] in tags
            or _is_among(fields, decisions)
        )

    return list(_lines(files, is_related))


def _is_among(fields: Json, decisions: set[str]) -> bool:
    """With or without its tag. It is quicker than `split_id`, and a false match does no harm."""
    decision = fields.get("decision") or fields.get("forgotten", "")
    return decision in decisions or decision[:-9] in decisions


def _lines(files: list[LogFile], is_wanted: Callable[[Json], bool]) -> Iterator[Line]:
    for file in files:
        for offset, text in file.lines():
            if is_wanted(fields := parse(text)):
                yield Line.of(file, offset, text, fields)


def _owners(lines: list[Line]) -> dict[Line, str | None]:
    """For each line that is no decision, the decision that it belongs to, if the log has that."""
    known = {line.decision for line in lines if line.is_decision}
    latest: dict[tuple[str | None, str | None], str | None] = {}
    owners = {}
    for line in lines:
        if not line.is_decision:
            owner = line.decision or latest.get((line.policy, line.episode))
            owners[line] = owner if owner in known else None
        elif line.episode:
            latest[line.policy, line.episode] = line.decision
    return owners


def _overwrite(lines: list[Line], replacement: Callable[[Line], bytes]) -> None:
    edits: dict[LogFile, dict[int, bytes]] = defaultdict(dict)
    for line in lines:
        new = replacement(line)
        if len(new) <= line.length:  # a tombstone whose spaces were trimmed has no room to pend
            edits[line.file][line.offset] = new.ljust(line.length)
    for file, own in edits.items():
        file.overwrite(own)


def _paths(log: Path) -> set[Path]:
    return {path for name in _JOURNALS for path in paths_of(log, name)}


def _other_copies(log: Path) -> list[str]:
    signs = (*_JOURNALS, ".jsonl")
    names = [path.name for path in log.iterdir()]
    alike = [name for name in names if any(sign in name for sign in signs)]
    return sorted(name for name in alike if not any(is_of(name, each) for each in _JOURNALS))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
