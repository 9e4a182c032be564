"""The replay, against a naive twin that keeps whole episodes in lists."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poise.errors import UsageError
from poise_training.problem import Stack
from poise_training.replay import Prioritized, Replay, States, Transitions, Uniform
from poise_training.replay.samplers import SumTree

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
