"""Train d3rlpy's CQL or Vowpal Wabbit on a log: table_peers.py NAME LOG.parquet STATES.parquet.

It prints the seconds that training took, and an action for each of the states.
"""

import contextlib
import json
import sys
import time

import numpy as np
import pandas as pd

name, log, asked = sys.argv[1], pd.read_parquet(sys.argv[2]), pd.read_parquet(sys.argv[3])
features = [column for column in asked if column != "action_mask"]


def cql(**settings):
    """With scaled states and rewards. It takes no masks, so its values are masked afterwards."""
    import d3rlpy
    import torch
    from d3rlpy import preprocessing

    torch.set_num_threads(1)
    columns = log[features].to_numpy("f"), log.action.to_numpy(), log.reward.to_numpy("f")
    dataset = d3rlpy.dataset.MDPDataset(*columns, log.done.to_numpy("f"))
    steps = settings.pop("steps")
    learner = d3rlpy.algos.DiscreteCQLConfig(
        observation_scaler=preprocessing.StandardObservationScaler(),
        reward_scaler=preprocessing.MultiplyRewardScaler(1 / log.reward.std()),
        **settings,
    ).create()
    started = time.perf_counter()
    quiet = {"logger_adapter": d3rlpy.logging.NoopAdapterFactory(), "show_progress": False}
    learner.fit(dataset, steps, steps, **quiet)
    seconds = time.perf_counter() - started
    states, masks = asked[features].to_numpy("f"), np.stack(asked.action_mask)
    values = [learner.predict_value(states, np.full(len(states), a)) for a in range(masks.shape[1])]
    return seconds, np.where(masks, np.transpose(values), -np.inf).argmax(1).tolist()


def wabbit():
    """Its contextual bandit as it comes, with a reward of 1 as a cost of -1."""
    import vowpalwabbit

    def text(row):
        return " ".join(f"{feature}:{row[feature]}" for feature in features)

    started = time.perf_counter()
    learner = vowpalwabbit.Workspace(f"--cb {log.action.max() + 1} --quiet")
    for row in log.to_dict("records"):
        learner.learn(f"{row['action'] + 1}:{-row['reward']}:{row['probability']} | {text(row)}")
    seconds = time.perf_counter() - started
    return seconds, [learner.predict(f"| {text(row)}") - 1 for row in asked.to_dict("records")]


TUNED = {"alpha": 0.01, "batch_size": 256, "learning_rate": 1e-3, "target_update_interval": 100}
PEERS = {
    "cql": lambda: cql(steps=10_000),
    "cql-tuned": lambda: cql(steps=5000, **TUNED),
    "vw": wabbit,
}
with contextlib.redirect_stdout(sys.stderr):
    result = PEERS[name]()
print(json.dumps(result))
