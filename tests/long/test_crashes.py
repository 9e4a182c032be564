"""Training at a size, and with a violence, that `make test` has no time for."""

import multiprocessing
import random
import time
import timeit
from pathlib import Path

import numpy as np
import pytest
import torch

from poise_training import presets, train
from poise_training.agent.learner import Learner
from poise_training.agent.network import Network
from poise_training.replay import Transitions, replay_for
from poise_training.run import checkpoint
from poise_training.simulator.start import simulator_for
from servers import eventually

pytestmark = pytest.mark.long

SETTINGS = {
    **{"steps": 150_000, "hidden": [32], "batch_size": 32, "progress": False, "preset": "none"},
    **{"checkpoint_every": 500, "replay_size": 3000, "replay_on_disk": True, "prioritized": True},
}


@pytest.mark.parametrize("env", ["CartPole-v1", "Acrobot-v1"])  # as a vector, and as copies
def test_50_kills_change_nothing(tmp_path, env):
    processes, rng, hit = (
        multiprocessing.get_context("forkserver"),
        random.Random(0),
        tmp_path / "hit",
    )
    processes.set_forkserver_preload(["poise_training.api"])
    alone, steps = train(env, tmp_path / "alone", **SETTINGS), []
    for kill in range(50):
        arguments = SETTINGS | {"resume": kill > 0}
        (process := processes.Process(target=train, args=(env, hit), kwargs=arguments)).start()
        eventually((hit / "checkpoint.pt").exists)
        time.sleep(rng.uniform(0, alone.learning_seconds / 40))
        assert process.is_alive()
        process.kill()
        process.join()
        steps.append(checkpoint.load(hit).run.trainer["experience"]["steps"])
    print("killed after the checkpoints of steps", steps)
    assert len(set(steps)) > 20
    assert train(out=hit, resume=True, progress=False).version == alone.version
    ends = [checkpoint.load(tmp_path / name).run.trainer["learner"] for name in ("hit", "alone")]
    torch.testing.assert_close(*ends, rtol=0, atol=0)


def test_a_million_atari_steps_fit_on_disk(tmp_path):
    settings = presets.resolve({"env": "ALE/Pong-v5"}).fitted()
    problem, count = simulator_for(None, settings).problem, settings.envs
    replay = replay_for(problem, settings, file := tmp_path / "replay.bin")
    learner = Learner(Network(problem, settings), settings, torch.device("cpu"))
    states = np.random.default_rng(0).integers(0, 256, (count, 4, 84, 84), np.uint8)
    no, yes = np.zeros(count, bool), np.ones(count, bool)
    try:
        for _ in range(10**6 // count):
            replay.add(Transitions(no[:, None], yes.astype(float), no, states, None, yes, yes))
        on_disk = file.stat().st_size / 1e9
        batch = replay.sample(32)
        sampling = min(timeit.repeat(lambda: replay.sample(32), number=20))
        updating = min(timeit.repeat(lambda: learner.update(batch, 1e-4), number=20))
    finally:
        file.unlink()
    own = int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) / 1e6
    print(
        f"{on_disk:.2f} GB on disk, {own:.2f} GB of memory; "
        f"sampling is {sampling / updating:.1%} of an update"
    )
    assert np.count_nonzero(replay.spans) >= 10**6 - count and on_disk <= 7.3 and own < 1
