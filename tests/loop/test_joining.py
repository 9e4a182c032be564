"""From the log's lines to episodes: what counts, what counts once, and what is left out."""

import gzip
import json

import numpy as np
import pytest

from journals import Writer
from poise.errors import PoiseError
from poise_training import report
from poise_training.improving.change import latest_change
from poise_training.outcomes.log import opened
from poise_training.table.reading import read


@pytest.fixture
def log(tmp_path):
    return Writer(tmp_path / "log")


def learnt(log):
    """Each episode's rows that would be learnt from, as (state, reward, done)."""
    with opened(log.save()) as lines:
        lines.join("p")
        episodes = {}
        for row in map(json.loads, lines.table().read_text().splitlines()):
            key = row["episode"] or row["request_id"]
            episodes.setdefault(key, []).append((row["state"], row["reward"], row["done"]))
        return list(episodes.values()), lines.counts()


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
    log.decide()
    assert learnt(log)[0] == [[(1, 7, False), (2, 1, True)]]


def test_an_id_begins_a_new_episode_after_done_and_silence_is_0_only_once_it_has_ended(log):
    for state in (1, 2):
        log.decide("e", state=state)
    log.reward(3, episode="e", done=True)
    log.decide("e", state=3)
    log.reward(4, episode="e")
    for state in (4, 5):
        log.decide("e", state=state)
    log.decide(state=6)
    log.reward(1, decision=log.decide(state=7), done=False)
    log.play(2, state=8)
    episodes, counts = learnt(log)
    assert episodes == [
        [(1, 0, False), (2, 3, True)],
        [(3, 4, False), (4, 0, False)],
        [(8, 2, True)],
    ]
    assert (counts.whole_episodes, counts.unfinished_episodes) == (2, 3)


def test_where_rewards_come_after_done_an_episode_waits_for_them(log):
    for name in ("paid", "owed"):
        first = log.decide(name)
        log.reward(1, decision=log.decide(name), done=True)
        if name == "paid":
            log.reward(10, decision=first)
    assert log.figures()["versions"][0] | {"interval": 0} == {
        "version": "old",
        "episodes": 1,
        "mean_return": 11,
        "interval": 0,
    }


def test_where_a_second_reward_may_follow_the_first_a_decision_waits_for_it(log):
    clicked = log.decide()
    log.reward(1, decision=clicked)
    log.days += 7
    log.reward(50, decision=clicked)
    log.days += 8
    log.play(1)
    figures = log.figures()
    assert (figures["versions"][0]["mean_return"], figures["unfinished_episodes"]) == (51, 1)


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


def test_clicks_are_not_learnt_from_until_the_silences_around_them_are_heard_of(log):
    for i in range(500):
        log.play(i % 3, state=i % 2, action=i % 2)
    for i in range(500):
        decision = log.decide(state=9)
        if i % 10 == 0:
            log.reward(1, decision=decision)
    assert {rows[0][0] for rows in learnt(log)[0]} == {0, 1}
    assert any("50 episodes from times when most had no" in x for x in read([log.folder])[1])


def test_a_versions_last_episodes_are_not_only_those_short_enough_to_end_with_it(log):
    lengths = np.random.default_rng(0).choice([10.5, 200.5], 900)
    events = [(begin, begin, 0) for begin in range(900)]
    events += [(begin + length, begin, length) for begin, length in enumerate(lengths)]
    for time, episode, reward in sorted(events):
        decision = log.decide(episode, "old" if time < 700 else "new")
        log.reward(reward, decision=decision, done=bool(reward))
    assert log.figures()["versions"][0]["mean_return"] == pytest.approx(lengths[:500].mean(), abs=3)
    with opened(log.folder) as lines:
        lines.join("p")
        assert latest_change(lines) == 0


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
    found = report(log.folder, "p")
    assert (found.versions[0].episodes, found.versions[0].mean_return) == (6, 2.5)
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
