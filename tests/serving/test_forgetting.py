"""`poise forget`, on logs that the service wrote."""

import gzip
import itertools
import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from filelock import FileLock

from poise import Client, create_app
from poise.policy.policy import BUNDLED
from poise.service.log import editing
from runs import run
from servers import STATE, Server, eventually, poise


class Log:
    """The folder of a Flask app. Each reward has another value, by which a test knows it."""

    def __init__(self, folder):
        self.folder = folder
        self.current = folder / "decisions.jsonl"
        self._app = create_app(decision_log=folder).test_client()

    def act(self, episode=None, group=None, **headers):
        body = {"state": STATE, "episode": episode, "group": group}
        return self._app.post("/act", json=body, headers=headers).json["decision"]

    def reward(self, reward, headers=None, **about):
        sent = self._app.post("/reward", json={"reward": reward, **about}, headers=headers)
        assert sent.status_code == 200

    def rotate(self, number, pack=False):
        full = self.current.rename(self.folder / f"decisions-2026010{number}T000000.000000.jsonl")
        if pack:
            full.with_suffix(".jsonl.gz").write_bytes(gzip.compress(full.read_bytes()))
            full.unlink()


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path / "log")


def contents(folder):
    paths = sorted(folder.glob("[!.]*.jsonl*"))
    return {
        path.name: gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for path in paths
    }


def lines(folder):
    texts = b"".join(contents(folder).values()).splitlines()
    return [json.loads(text) for text in texts if text.strip()]


def rewards(folder):
    return [line["reward"] for line in lines(folder) if "reward" in line]


def decisions(folder):
    return [line["decision"] for line in lines(folder) if "state" in line]


def tombstone(line, **more):
    own = "-".join(line["decision"].split("-")[:2])
    return {"time": line["time"], "policy": line["policy"], "forgotten": own, **more}


def forget(folder, *ids):
    ended = run("forget", folder, *ids, "--json")
    assert ended.exit_code == 0, ended.stderr
    return json.loads(ended.stdout)


def write_a_day(log):
    """Ann's rewards are negative. Gives the others' decisions."""
    first = log.act("order-1")  # before she had signed in
    kept = [log.act("order-2", "bob"), log.act("till", "bob")]
    log.reward(1, episode="till", done=True)
    log.rotate(1, pack=True)
    log.act("order-1", "Änn")
    log.reward(-1, episode="order-1")
    alone = log.act(group="Änn")
    at_the_till = log.act("till", "Änn")
    log.rotate(2)
    kept += [log.act("till", "bob"), log.act(group="Änna")]
    log.act("order-1")  # after she had signed out
    log.reward(-2, decision=first)
    log.reward(-3, decision=alone)
    log.reward(-4, decision=at_the_till, done=True)
    log.reward(2, episode="till")
    log.reward(3, episode="order-2", done=True)
    return kept


def test_a_group_goes_with_its_whole_episodes_and_nothing_else_changes(log):
    kept = write_a_day(log)
    before = lines(log.folder)
    for path in log.folder.iterdir():
        path.chmod(0o640)
        os.utime(path, (1e9, 1e9))
    erased = forget(log.folder, "--group", "Änn")
    assert (erased["decisions"], erased["outcomes"], erased["unmatched"]) == (5, 4, [])
    assert lines(log.folder) == [
        line if "reward" in line or line["decision"] in kept else tombstone(line)
        for line in before
        if line.get("reward", 0) >= 0
    ]
    stats = [(log.folder / name).stat() for name in contents(log.folder)]
    assert {(stat.st_mtime, stat.st_mode & 0o777) for stat in stats} == {(1e9, 0o640)}

    again = run("forget", log.folder, "--group", "Änn")
    assert again.stdout == "Nothing was erased.\nNothing in the log matches group Änn.\n"


def test_diff_passes_over_tombstones(log):
    log.act("a")
    log.act("b")
    forget(log.folder, "--episode=a")
    diff = json.loads(run("diff", log.folder, BUNDLED, "--json").stdout)
    assert (diff["decisions"], diff["unreadable_lines"]) == (1, 0)


def test_one_decision_takes_only_its_own_outcomes(log):
    log.reward(1, episode="e")  # of no decision
    made = []
    for reward in (2, -1, 3):
        made.append(log.act("e"))
        log.reward(reward, episode="e")
    log.reward(-2, decision=made[1], episode="e")
    log.reward(4, decision=made[0], episode="e")
    only = log.act("short")
    log.reward(-3, episode="short")
    logged = {line["decision"]: line for line in lines(log.folder) if "state" in line}
    ended = run("forget", log.folder, "--decision", made[1], "--decision", only)
    assert ended.stdout == "Erased 2 decisions and 3 outcomes.\n"
    assert (decisions(log.folder), rewards(log.folder)) == ([made[0], made[2]], [1, 2, 3, 4])
    assert [line for line in lines(log.folder) if "forgotten" in line] == [
        tombstone(logged[made[1]], episode="e"),
        tombstone(logged[only]),
    ]

    log.reward(-4, decision=made[1])
    assert forget(log.folder, "--decision", made[1])["outcomes"] == 1
    forget(log.folder, "--episode", "e")
    assert lines(log.folder) == list(map(tombstone, logged.values()))


def test_outcomes_go_though_rotation_has_deleted_their_decision(log):
    old = [log.act(7), log.act(8)]
    log.current.unlink()
    log.reward(-1, decision=old[0])
    log.reward(-2, episode=7)
    log.reward(1, decision=old[1])
    erased = forget(log.folder, "--episode=7", "--episode=9")
    assert (rewards(log.folder), erased["unmatched"]) == ([1], ["episode 9"])


def test_made_up_and_torn_lines_go_too(log):
    made_up = {"poise-made-up": "true"}
    log.reward(-1, made_up, decision=log.act(group="ann", **made_up))
    for episode, group in [(None, "ann"), ("hers", None), ("his", "bob")]:
        log.act(episode, group)
        text = log.current.read_bytes()
        log.current.write_bytes(text[: text.rindex(b'"action_mask"')])
    erased = forget(log.folder, "--group=ann", "--episode=hers")
    assert (erased["decisions"], erased["outcomes"], erased["torn_lines"]) == (1, 1, 2)
    left = b"".join(contents(log.folder).values())
    assert left.count(b'"state"') == 1 and b'"bob"' in left and b'"reward"' not in left


def test_other_copies_are_named_and_left_alone(log):
    log.act("e")
    copy = shutil.copy(log.current, log.folder / "decisions.jsonl.bak")
    ended = run("forget", log.folder, "--episode=e")
    assert ended.stdout.endswith("were left alone: decisions.jsonl.bak\n")
    assert '"episode":"e"' in copy.read_text()


def test_what_it_cannot_do_is_refused_before_anything_is_erased(log):
    log.act("e")
    for arguments, words in [
        ([log.folder], "say what to forget"),
        ([log.folder, "--group="], "say what to forget"),
        ([log.current, "--episode=e"], "give the folder"),
        ([log.folder.parent, "--episode=e"], "is no decision log"),
    ]:
        ended = run("forget", *arguments)
        assert ended.exit_code == 2 and words in ended.stderr
    (log.folder / "decisions-1.jsonl.gz").write_bytes(gzip.compress(b"{}\n" * 99)[:-9])
    ended = run("forget", log.folder, "--episode=e")
    assert ended.exit_code == 1 and "decisions-1.jsonl.gz" in ended.stderr
    assert '"episode":"e"' in log.current.read_text()


@pytest.mark.parametrize("kind", ["--group", "--decision"])
def test_wherever_it_is_stopped_the_next_run_finishes_the_work(log, tmp_path, monkeypatch, kind):
    write_a_day(log)
    ids = ["Änn"] if kind == "--group" else decisions(log.folder)[3:6]
    arguments = [f"{kind}={each}" for each in ids]
    whole = shutil.copytree(log.folder, tmp_path / "whole")
    forget(whole, *arguments)

    def stopping(overwrite):
        def line_by_line(file, edits):
            for offset, new in edits.items():
                if next(writes) == last:
                    raise KeyboardInterrupt
                overwrite(file, {offset: new})

        return line_by_line

    for last in itertools.count():
        writes = itertools.count()
        copy = shutil.copytree(log.folder, tmp_path / str(last))
        with monkeypatch.context() as patch:
            for each in (editing.PlainFile, editing.GzipFile):
                patch.setattr(each, "overwrite", stopping(each.overwrite))
            if run("forget", copy, *arguments).exit_code == 0:
                break
        forget(copy, *arguments)
        assert contents(copy) == contents(whole), last
    assert last > 6


def test_it_waits_for_a_line_that_is_being_written(log):
    log.act("e")
    line = log.current.read_bytes()
    with ThreadPoolExecutor(1) as pool, FileLock(log.folder / ".lock"):
        log.current.write_bytes(line[:-20])
        erasing = pool.submit(forget, log.folder, "--episode=e")
        time.sleep(0.3)
        log.current.write_bytes(line)
    assert erasing.result()["decisions"] == 1


def test_no_other_line_is_lost_while_the_service_writes_and_rotates(tmp_path):
    stop = threading.Event()
    played = []

    def play(url):
        with Client(url) as client:
            while not stop.is_set():
                episode = client.episode(group="bob")
                episode.act(STATE)
                episode.reward(1, done=True)
                played.append(episode.decision)

    def has_begun():
        with suppress(FileNotFoundError):  # it has just rotated
            return any(b"pending" in text for text in contents(tmp_path).values())

    options = {"decision_log": tmp_path, "decision_log_bytes": 20_000_000, "workers": 2}
    with Server(**options) as server, ThreadPoolExecutor(1) as pool:
        playing = pool.submit(play, server.url)
        try:
            for group in ("ann", "eve"):
                batch = {"states": [STATE] * 3000, "groups": [group] * 3000}
                hers = server.post(batch).json["decisions"]
                server.post([{"decision": each, "reward": -1} for each in hers], "/reward")
                erasing = threading.Thread(
                    target=poise, args=("forget", tmp_path, "--group", group)
                )
                erasing.start()
                eventually(lambda: has_begun() or not erasing.is_alive())
                server.post({"states": [STATE] * 8000})  # more than a file holds
                erasing.join()
        finally:
            stop.set()
        playing.result()
    left = lines(tmp_path)
    assert [line["decision"] for line in left if line.get("group")] == played
    assert rewards(tmp_path) == [1] * len(played)
    assert len(decisions(tmp_path)) == len(played) + 16_000
    assert sum("forgotten" in line for line in left) == 6000
    assert len(list(tmp_path.glob("decisions-*"))) >= 2
