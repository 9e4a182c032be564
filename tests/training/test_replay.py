"""The replay, against a naive twin that keeps whole episodes in lists."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from poise.environments.spaces import describe_states
from poise.errors import UsageError
from poise.policy.actions import Actions
from poise.policy.spaces import build_space
from poise_training.problem import Problem, Stack
from poise_training.replay import Prioritized, Replay, States, Transitions, Uniform, replay_for
from poise_training.replay.samplers import SumTree
from poise_training.settings import Settings

GAMMA = 0.5


class Twin:
    """One environment. Each frame is a number that occurs once."""

    def __init__(self, frames, depth, rng):
        self.frames, self.depth, self.rng = frames, depth, rng
        self.episodes, self.ended = [], True

    def step(self):
        frame, real = next(self.frames), not self.ended
        if real:
            state = [*self.episodes[-1][-1]["state"][1:], frame]
        else:
            state = [frame] * self.depth
            self.episodes.append([])
        self.ended = real and self.rng.random() < 0.3
        step = {
            "action": self.rng.integers(5),
            "reward": float(self.rng.integers(9)) * real,
            "terminated": self.ended and self.rng.random() < 0.5,
            "state": state,
            "real": real,
            "joins": real and self.rng.random() < 0.8,
        }
        self.episodes[-1].append(step)
        return step

    def transitions(self, n_step):
        for episode in self.episodes:
            for i, before in enumerate(episode[:-1]):
                steps = [episode[i + 1]]
                for step in episode[i + 2 : i + 1 + n_step]:
                    if not step["joins"]:
                        break
                    steps.append(step)
                total = sum(step["reward"] * GAMMA**k for k, step in enumerate(steps))
                discount = 0 if steps[-1]["terminated"] else GAMMA ** len(steps)
                yield (
                    tuple(before["state"]),
                    (steps[0]["action"], total, discount, steps[-1]["state"]),
                )


@given(
    st.integers(0, 999),
    st.integers(1, 3),
    st.integers(1, 4),
    st.integers(1, 3),
    st.booleans(),
    st.booleans(),
)
def test_every_sample_is_a_transition_that_happened(
    seed, envs, n_step, depth, by_priority, on_disk
):
    rng, frames, rows = np.random.default_rng(seed), iter(range(10**6)), 16
    twins = [Twin(frames, depth, rng) for _ in range(envs)]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "replay") if on_disk else None
        states = States(rows, envs, (depth,), np.float32, Stack(depth), file)
        sampler = Prioritized(rng, rows * envs, 0.6, 0.4) if by_priority else Uniform(rng)
        replay = Replay(states, sampler, GAMMA, n_step, spare_rows=3 * on_disk)
        for age in range(50):
            steps = [twin.step() for twin in twins]
            action, reward, terminated, state, real, joins = (
                np.array([s[k] for s in steps]) for k in steps[0]
            )
            replay.add(Transitions(action[:, None], reward, terminated, state, None, real, joins))
            if age % 7 == 1:
                happened = {k: v for twin in twins for k, v in twin.transitions(n_step)}
                batch = replay.sample(64)
                got = zip(
                    batch.actions[:, 0],
                    batch.returns,
                    batch.discounts,
                    batch.next_states.tolist(),
                    strict=True,
                )
                assert list(got) == [happened[tuple(state)] for state in batch.states.tolist()]
        assert states.frames.size == rows * envs  # each frame is stored once


@given(st.integers(0, 999), st.sampled_from([1, 7, 5000, 70_000]))
def test_the_sum_tree_finds_what_a_running_sum_finds(seed, size):
    rng, tree = np.random.default_rng(seed), SumTree(size)
    for _ in range(3):
        tree.set(rng.integers(size, size=50), rng.integers(1, 9, 50).astype(float))
        shares, sums = rng.random(100), tree.leaves.cumsum()
        assert np.array_equal(tree.find(shares), sums.searchsorted(shares * sums[-1], "right"))
        assert tree.leaves[tree.find(np.array([0.0, 1.0]))].all()


def test_priorities_set_the_odds_and_weights_undo_them():
    sampler, spans = Prioritized(np.random.default_rng(0), 2, alpha=1, beta=1), np.ones(2)
    sampler.update(np.arange(2), np.array([0.999, 2.999]))
    slots, weights = sampler.draw(1000, spans, 0)
    assert np.bincount(slots).tolist() == [250, 750]
    assert np.bincount(slots, weights) == pytest.approx([250, 250])


@pytest.mark.parametrize(("file", "way_out"), [(None, "replay_on_disk"), ("replay.bin", "--out")])
def test_a_replay_that_would_not_fit_is_refused(tmp_path, file, way_out):
    with pytest.raises(UsageError, match=f"needs 7,056,000.0 GB.*{way_out}"):
        States(10**12, 1, (84, 84), np.uint8, None, file and tmp_path / file)


def mask_at(age):
    return [bool(~age >> bit & 1) for bit in range(3)]


def filled(rounds, file=None, stack=None, masked=False, envs=2, **settings):
    """Copies in episodes that never end. A frame is the age, and each step pays 1."""
    depth = stack.depth if stack else 1
    space = build_space(describe_states(spaces.Box(-1, 999, (depth,))))
    problem = Problem(space, Actions({"n": 3, "start": 0}), masked, stack)
    settings = Settings(replay_size=100, gamma=GAMMA, replay_on_disk=bool(file), **settings)
    replay = replay_for(problem, settings.fitted(envs=envs, warmup=0, checkpoint_every=20), file)

    def seen(age):
        return np.full((envs, depth), age), np.array([mask_at(age)] * envs) if masked else None

    replay.begin(*seen(0))
    actions, yes = np.zeros((envs, 1)), np.ones(envs, bool)
    for age in range(1, rounds + 1):
        replay.add(Transitions(actions, np.ones(envs), ~yes, *seen(age), real=yes, joins=yes))
    return replay


@pytest.mark.parametrize("rounds", [5, 70], ids=["new", "wrapped"])
def test_masks_come_with_their_states(rounds):
    batch = filled(rounds, masked=True, n_step=3).sample(2000)
    ages, next_ages = batch.states[:, 0].astype(int), batch.next_states[:, 0].astype(int)
    assert next_ages.tolist() == np.minimum(ages + 3, rounds).tolist()
    assert batch.masks.tolist() == list(map(mask_at, ages))
    assert batch.next_masks.tolist() == list(map(mask_at, next_ages))
    assert batch.masks.dtype == bool and batch.returns.dtype == batch.discounts.dtype == "f"
    assert filled(rounds).sample(1).next_masks is None


@pytest.mark.parametrize("stack", [None, Stack(4)])
@pytest.mark.parametrize("on_disk", [False, True])
def test_the_replay_holds_the_latest_replay_size_steps(tmp_path, stack, on_disk):
    replay = filled(90, tmp_path / "replay" if on_disk else None, stack)
    assert sorted(replay.visited()[:, -1]) == sorted([*range(40, 90)] * 2)
    assert any(tmp_path.iterdir()) == on_disk


def test_a_file_keeps_a_checkpoints_states_until_the_next_one(tmp_path):
    saved = filled(90, tmp_path / "replay", Stack(2))
    expected = saved.visited()
    filled(90 + 10, tmp_path / "replay", Stack(2))
    assert np.array_equal(saved.visited(), expected)


@pytest.mark.parametrize(("padding", "before"), [(None, 0), (np.float32(-1), -1)])
def test_an_episodes_first_stacks_are_padded(padding, before):
    stacks = filled(3, stack=Stack(3, padding)).visited()[::2]
    assert stacks.tolist() == [[before, before, 0], [before, 0, 1], [0, 1, 2]]


@pytest.mark.parametrize(("numbers", "ages"), [(40, range(0, 40, 4)), (1, range(0, 40, 5))])
def test_visited_states_are_thinned_evenly(numbers, ages):
    assert filled(40, stack=Stack(4)).visited(numbers)[:, -1].tolist() == list(ages)


@pytest.mark.parametrize("prioritized", [False, True])
def test_the_seed_and_the_saved_state_decide_the_batches(prioritized):
    first, again, other = (filled(9, seed=s, prioritized=prioritized) for s in (1, 1, 2))
    drawn = [replay.sample(50).slots.tolist() for replay in (first, again, other)]
    assert drawn[0] == drawn[1] != drawn[2]
    restored = filled(0, prioritized=prioritized)
    restored.set_state(first.get_state())
    assert restored.sample(50).states.tolist() == first.sample(50).states.tolist()


@pytest.mark.parametrize(("progress", "beta"), [(0, 0.25), (0.5, 0.625), (1, 1)])
def test_alpha_softens_the_odds_and_beta_rises_to_one(progress, beta):
    replay = filled(1, prioritized=True, priority_alpha=0.5, priority_beta=0.25)
    slots = np.unique(replay.sample(2).slots)
    replay.sampler.update(slots, np.array([3.999, 63.999]))
    batch = replay.sample(5, progress)
    assert batch.slots.tolist() == slots.repeat([1, 4]).tolist()
    assert batch.weights.tolist() == pytest.approx([1] + [0.25**beta] * 4)


def test_a_new_transition_has_the_highest_priority_so_far():
    sampler = Prioritized(np.random.default_rng(0), 4, alpha=1, beta=1)
    sampler.update(np.array([0]), np.array([2.999]))
    sampler.update(np.array([0, 1]), np.array([np.nan, np.inf]))  # neither may spoil the sums
    sampler.admit(2, np.array([1, 0]))
    assert sampler.tree.leaves.tolist() == pytest.approx([0.001, 0.001, 3, 0])


def test_a_restored_tree_has_its_sums():
    old, new = SumTree(70_000), SumTree(70_000)
    old.set(np.array([3, 69_999]), np.array([1.0, 3.0]))
    new.set_state(old.get_state())
    assert new.find(np.array([0, 0.24, 0.25, 0.99])).tolist() == [3, 3, 69_999, 69_999]


def test_a_batch_is_full_however_rare_transitions_are():
    spans = (np.arange(100) == 99).astype(np.int8)
    slots, _ = Uniform(np.random.default_rng(0)).draw(20, spans, 0)
    assert slots.tolist() == [99] * 20


def test_many_copies_in_a_small_replay_still_get_whole_returns():
    batch = filled(20, envs=100, n_step=3).sample(500)
    steps = batch.next_states[:, 0] - batch.states[:, 0]
    assert set(zip(steps, batch.returns, strict=True)) == {(1, 1), (2, 1.5), (3, 1.75)}


def test_pictures_on_disk_keep_their_shape_and_their_size(tmp_path):
    states = States(4, 1, (2, 2, 3), np.uint8, Stack(2), tmp_path / "replay")
    stack = np.arange(12).reshape(1, 2, 2, 3)
    states.put(1, stack[:, :1], np.array([False]))
    states.put(2, stack, np.array([True]))
    assert states.take(np.array([2])).tolist() == stack.tolist()
    assert (tmp_path / "replay").stat().st_size == 4 * 6
