"""The replay: a ring of steps, a store for their states, and ways to sample them."""

from poise_training.replay.ring import Batch, Replay, Transitions, replay_for
from poise_training.replay.samplers import Prioritized, Uniform
from poise_training.replay.states import States

__all__ = ["Batch", "Prioritized", "Replay", "States", "Transitions", "Uniform", "replay_for"]
