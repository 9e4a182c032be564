"""What a policy file says about the run that made it."""

from typing import Any

import numpy as np

from poise.policy.metadata import FORMAT, Metadata
from poise.policy.spaces import Array, Json
from poise_training.problem import Problem
from poise_training.replay import Replay
from poise_training.run.export import Exportable
from poise_training.run.judge import Candidate
from poise_training.settings import MACHINE, Settings

_STATES_TO_CHECK = 256


def exportable(
    candidate: Candidate,
    problem: Problem,
    settings: Settings,
    replay: Replay,
    extremes: Array | None = None,
    **findings: Any,
) -> Exportable:
    """`findings` are the metadata's `evaluation` or `data`."""
    space = problem.states
    states = replay.visited(10**7 if isinstance(space.featured, slice) else 10**6)
    if not len(states):
        states = problem.example()
    metadata = Metadata(
        format=FORMAT,
        state_space=space.description,
        action_space=problem.actions.description,
        features=settings.feature_names or space.feature_names(),
        actions=settings.action_names or problem.actions.names(),
        env={"id": settings.env, "args": settings.env_args, "wrappers": settings.wrappers},
        masked=problem.masked,
        seen=_seen(problem, states, extremes),
        history=problem.history,
        settings=settings.model_dump(exclude=MACHINE),
        seed=settings.seed,
        **findings,
    )
    sample = states[:: max(1, len(states) // _STATES_TO_CHECK)]
    return Exportable(candidate, metadata, sample.copy())


def _seen(problem: Problem, inputs: Array, extremes: Array | None) -> Json | None:
    rows = np.ma.masked_invalid(problem.features(inputs))
    if not rows.size:
        return None
    reached = rows
    if extremes is not None:
        reached = np.ma.masked_invalid(np.vstack([rows.data, problem.features(extremes)]))
    measures = {
        "low": reached.min(0),
        "high": reached.max(0),
        "mean": rows.mean(0, float),
        "deviation": rows.std(0, float),
    }
    return {name: values.filled(0).tolist() for name, values in measures.items()}
