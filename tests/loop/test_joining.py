"""From the log's lines to episodes: what counts, what counts once, and what is left out."""

import gzip
import json
import os
import time
from datetime import timedelta

import numpy as np
import pytest

from journals import Writer
from poise.errors import PoiseError, UsageError
from poise_training import report
from poise_training.outcomes.log import opened
from poise_training.table.reading import read
from poise_training.table.reading.logs import as_table
from servers import poise


@pytest.fixture
def log(tmp_path):
    return Writer(tmp_path / "log")


def learnt(log, window="7d"):
    """Each episode's rows that would be learnt from, as (state, reward, done)."""
    with opened(log.save(), window) as lines:
        lines.join("p")
        episodes = {}
        with as_table(lines, None) as (table, _):
            for row in map(json.loads, table.read_text().splitlines()):
                key = row["episode"] or row["request_id"]
                episodes.setdefault(key, []).append((row["state"], row["reward"], row["done"]))
        return list(episodes.values()), lines.counts()


def returns(log, window="0s"):
    [version] = log.figures(window)["versions"]
    return version["episodes"], version["mean_return"]


def test_the_join_is_a_naive_twins(log):
    """Episodes overlap on two writers, and outcomes are late, sent twice, or by episode."""
    rng = np.random.default_rng(0)
    episodes = {name: [] for name in range(40)}
    left = {name: rng.integers(1, 6) for name in episodes}
    late = []
    while left:
        name = int(rng.choice(list(left)))
        left[name] -= 1
        is_last = left[name] == 0 and left.pop(name) == 0
        decision = log.decide(name, writer=str(rng.choice(["a", "b"])), state=len(log.lines))
        rewards = rng.integers(-9, 9, rng.integers(1, 3)).tolist()
        episodes[name].append((len(log.lines) - 1, sum(rewards), bool(is_last)))
        for i, reward in enumerate(rewards):
            sent = {"reward": reward, "done": bool(is_last), "id": f"{decision}/{i}"}
            if rng.random() < 0.5:
                log.reward(**sent, episode=name)
                late += [sent | {"episode": name}] * rng.integers(2)
            else:
                late += [sent | {"decision": decision}] * rng.integers(1, 3)
    for place in rng.permutation(len(late)):
        log.reward(**late[place])
    log.days += 1
    log.reward(0, decision="unknown")
    found, counts = learnt(log)
    assert sorted(found) == sorted(episodes.values())
    assert counts.repeated_outcomes > 30 and counts.whole_episodes == 40


def test_with_no_id_only_an_equal_outcome_of_the_same_decision_is_a_retry(log):
    first = log.decide("e", state=1)
    for about in ({"episode": "e"}, {"episode": "e"}, {"episode": "e", "twin": 1}):
        log.reward(1, **about)
    log.decide("e", state=2)
    log.reward(1, episode="e", done=True)
    log.reward(5, decision=first)
    log.reward(5, decision=first)
    log.days += 1
    log.reward(1, episode="e", done=True)
    assert learnt(log)[0] == [[(1, 7, False), (2, 1, True)]]


def test_equal_purchases_a_day_apart_are_no_retries(log):
    log.decide("e")
    for _ in range(3):
        log.reward(9.99, episode="e")
        log.reward(9.99, episode="e")
        log.days += 1
    log.wait(7)
    assert returns(log, "7d") == (1, pytest.approx(29.97))


def test_an_id_begins_a_new_episode_after_done_and_silence_is_0_only_once_it_has_ended(log):
    for state in (1, 2):
        log.decide("e", state=state)
    log.reward(3, episode="e", done=True)
    log.decide("e", state=3)
    log.reward(4, episode="e")
    for state in (4, 5):
        log.decide("e", state=state)
    log.play(2, state=8)
    log.reward(1, decision=log.decide(state=7), done=False)
    log.decide(state=6)
    episodes, counts = learnt(log)
    assert episodes == [
        [(1, 0, False), (2, 3, True)],
        [(3, 4, False), (4, 0, False)],
        [(8, 2, True)],
        *episodes[3:],
    ]
    assert [(7, 1, True)] not in episodes
    assert (counts.whole_episodes, counts.unfinished_episodes) == (2, 3)
    log.wait(8)
    assert learnt(log)[0][1:] == [
        [(3, 4, False), (4, 0, False), (5, 0, True)],
        *([(state, reward, True)] for state, reward in ((8, 2), (7, 1), (6, 0))),
    ]


def test_an_episode_counts_once_its_window_has_closed_and_no_reward_by_then_is_0(log):
    first = log.decide("paid")
    log.reward(1, decision=log.decide("paid"), done=True)
    log.decide()
    log.wait(3)
    log.reward(10, decision=first)
    log.play(100)
    assert returns(log, "7d") == (0, None)
    assert returns(log, timedelta(days=2)) == (2, 5.5)
    assert log.figures("2d")["late_outcomes"] == 1
    log.wait(4.1)
    assert returns(log, "7d") == returns(log, "1w") == returns(log, "168h") == (2, 5.5)


@pytest.mark.parametrize("window", ["7", "-1d", "soon", "", "1e9d", "99999w", 7])
def test_a_window_needs_its_unit(log, window):
    with pytest.raises(UsageError, match="--reward-window takes a number and a unit"):
        log.figures(window)


@pytest.mark.parametrize("window", ["0s", "10m"])
def test_an_episode_is_not_over_while_its_silence_is_a_usual_pause(log, window):
    for _ in range(3):
        for name in range(5):
            log.reward(1, decision=log.decide(name))
        log.wait(1)
    assert returns(log, window) == (0, None)
    log.wait(7)
    assert returns(log, window) == (5, 3)


def test_windows_close_while_the_log_is_idle(log):
    log.play(1)
    path = log.save() / "decisions.jsonl"
    os.utime(path, (0, time.time() - 601))
    assert report(path, reward_window="10m").versions[0].returns.count == 1
    assert report(path, reward_window="11m").versions[0].returns.count == 0


@pytest.mark.parametrize("line", [0, 1, 700, 701])
def test_a_line_that_is_stamped_ahead_closes_no_window_and_holds_none_open(log, line):
    for name in range(600):
        log.reward(1, decision=log.decide(name), done=True)
    log.lines[line]["time"] = "2024-01-14T00:00:00.000Z"  # 60 days on
    assert returns(log, "7d")[0] == 0
    log.wait(8)
    assert returns(log, "7d") == (600, 1)


def test_a_last_line_from_the_future_closes_no_window(log):
    for _ in range(9):
        log.play(1)
    log.lines[-1]["time"] = "2099-01-01T00:00:00.000Z"
    assert returns(log, "7d")[0] == 0


def test_decisions_through_v2_are_no_episodes(log):
    for i in range(100):
        log.play(2) if i % 5 < 2 else log.decide(protocol="v2")
    assert returns(log) == (40, 2) and len(learnt(log)[0]) == 40
    assert "V2 decisions, which can get no reward (60)" in report(log.folder).summary()


@pytest.mark.parametrize("option", ["--group=g1", "--episode=1", "--decision=w-6-83dcefb7"])
def test_forgetting_harms_no_other_episode(log, option):
    for day in range(3):
        for name in range(4):
            decision = log.decide(name, state=name, action=name, group=f"g{name}")
            log.reward(name, decision=decision, done=day == 2)
    assert poise("forget", log.save(), option).returncode == 0
    found = report(log.folder, reward_window="0s")
    assert (found.versions[0].returns.count, found.versions[0].returns.mean) == (3, 5)
    assert found.counts.unreadable_lines == found.counts.unmatched_outcomes == 0
    assert set(read([log.folder])[0].rewards) == {0, 2, 3}


@pytest.mark.parametrize(
    ("by", "spared"), [("decision", ["before", "beside"]), ("episode", ["before"])]
)
def test_an_episode_that_lacks_a_line_is_left_out(log, by, spared):
    """Where no outcome names the lost decision, it may be of any episode that was under way."""

    def step(name, done=False):
        decision = log.decide(name, state=name)
        log.reward(1, done=done, **{by: decision if by == "decision" else name})
        return decision

    step("before", done=True)
    step("beside")
    step("hit")
    log.lose(step("hit"))
    step("hit", done=True)
    step("beside", done=True)
    episodes, counts = learnt(log)
    assert [rows[0][0] for rows in episodes] == spared
    assert counts.incomplete_episodes == 3 - len(spared)
    assert counts.unmatched_outcomes == (by == "decision")


def test_episodes_whose_beginnings_may_have_been_deleted_are_left_out(log):
    for name in range(5):
        for day in range(3):
            log.decide(name, state=name)
            log.reward(1, episode=name, done=day == 2)
    log.lines = log.lines[2:]
    assert [rows[0][0] for rows in learnt(log)[0]] == [2, 3, 4]


def test_a_stray_outcome_does_not_spoil_the_later_episodes_of_its_id(log):
    for week in range(4):
        for day in range(2):
            decision = log.decide("shop", state=week)
            log.reward(1, decision=decision, done=day == 1)
            if (week, day) == (1, 0):
                log.lose(decision)
    assert [rows[0][0] for rows in learnt(log)[0]] == [2, 3]


def test_clicks_are_learnt_from_with_the_silences_around_them_once_they_are_overdue(log):
    for day in range(3):
        decisions = [log.decide(state=day) for _ in range(100)]
        log.days += 0.1 if day < 2 else 0.01
        for decision in decisions[::10]:
            log.reward(1, decision=decision)
    rewards = [rows[0][:2] for rows in learnt(log)[0]]
    assert [rewards.count((day, 0)) for day in range(3)] == [90, 90, 0]
    assert [rewards.count((day, 1)) for day in range(3)] == [10, 10, 1]


def test_decisions_from_before_rewards_were_sent_are_not_learnt_from(log):
    for _ in range(10):
        log.decide(state=0)
    log.wait(30)
    log.play(1, state=1)
    assert learnt(log)[0] == [[(1, 1, True)]]


def test_a_versions_last_episodes_are_not_only_those_short_enough_to_end_with_it(log):
    lengths = np.random.default_rng(0).choice([10.5, 200.5], 900)
    events = [(begin, begin, 0) for begin in range(900)]
    events += [(begin + length, begin, length) for begin, length in enumerate(lengths)]
    for moment, episode, reward in sorted(events):
        decision = log.decide(episode, "old" if moment < 700 else "new")
        log.reward(reward, decision=decision, done=bool(reward))
    assert log.figures()["versions"][0]["mean_return"] == pytest.approx(lengths[:500].mean(), abs=3)


def test_a_request_that_was_asked_again_of_another_worker_is_one_step(log):
    log.decide("e", writer="killed", state=1)
    log.reward(2, decision=log.decide("e", state=1))
    log.decide("e", state=2)
    log.reward(3, decision=log.decide("e", state=2), done=True)
    assert learnt(log)[0] == [[(1, 2, False), (2, 0, False), (2, 3, True)]]


def test_rotated_torn_and_foreign_lines(log):
    for total in range(6):
        log.play(total)
    log.play(100, policy="other")
    log.reward(9, decision="unknown")
    log.reward(9, episode="unknown")
    current = log.save() / "decisions.jsonl"
    lines = current.read_bytes().splitlines(keepends=True)
    (log.folder / "decisions-1.jsonl.gz").write_bytes(gzip.compress(b"".join(lines[:3])))
    (log.folder / "decisions-2.jsonl").write_bytes(b"".join(lines[3:5]) + b'{"time":"\xc3')
    current.write_bytes(b"".join(lines[5:]))
    (log.folder / "made-up.jsonl").write_bytes(b"".join(lines))
    with pytest.raises(PoiseError, match=r'"other", "p"; choose one with --name'.replace('"', ".")):
        report(log.folder)
    for copy in ("decisions-2.jsonl.bak", "decisions-2.jsonl.gz"):
        (log.folder / copy).write_bytes(b"".join(lines[3:5]))
    found = report(log.folder.rename(log.folder.with_name("what? [1]")), "p", "0s")
    assert (found.versions[0].returns.count, found.versions[0].returns.mean) == (6, 2.5)
    assert found.counts.repeated_outcomes == 0
    assert (found.counts.unmatched_outcomes, found.counts.unreadable_lines) == (2, 1)
    assert "outcomes that match no decision (2)" in found.summary()


def test_a_log_with_outcomes_is_a_table(log):
    for name in range(4):
        for day in range(2):
            log.decide(name, state={"day": day, "sky": "sun" if name else "rain"}, action=day)
            log.reward(name + day, episode=name, done=day == 1)
    log.reward(1, decision="unknown")
    table, notes = read([log.save()])
    assert sorted(table.rewards.reshape(4, 2).tolist()) == [[0, 1], [1, 2], [2, 3], [3, 4]]
    assert table.finished.all() and (table.probabilities == 0.5).all()
    assert "left out: outcomes that match no decision (1)" in notes
