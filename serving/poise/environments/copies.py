"""Copies of an environment, stepped together."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np

from poise.environments.adapter import Adapter, Outcome, checked_reward, in_words, mask_reader
from poise.errors import EnvError, RequestError
from poise.policy.actions import Actions
from poise.policy.spaces import FLOAT32_MAX, Array, Space

Order = tuple[int, str, Any]  # a copy's index, the name of its adapter's method, and the argument


class Step(NamedTuple):
    """A row for each copy. One that did not move keeps its state, and has no reward."""

    states: Array
    masks: Array | None
    rewards: Array
    terminated: Array
    ended: Array


class Codec(NamedTuple):
    """Between an environment's states and actions, and a network's rows and choices."""

    states: Space
    actions: Actions

    def encode(self, states: Sequence[Any]) -> Array:
        try:
            return self.states.encode_arrays(states)
        except RequestError as error:
            raise EnvError(f"its {error}") from None


class Copies(Protocol):
    count: int
    in_lockstep: bool  # whether all always move, and restart by themselves with no new seed

    def reset(self, seeds: Sequence[int]) -> Step:
        """Start an episode in each of the first copies, one for each seed."""

    def step(self, actions: Any, moving: Array, restarts: Mapping[int, int] = ...) -> Step:
        """`restarts` gives a seed for each copy that starts a new episode instead."""

    def close(self) -> None: ...


class Crew(Protocol):
    """Adapters, in this process or in others."""

    count: int

    def run(self, orders: list[Order]) -> list[Outcome]: ...

    def close(self) -> None: ...


class Local:
    def __init__(self, make: Callable[[int], Adapter], indices: Sequence[int]) -> None:
        self.count = len(indices)
        self.adapters: dict[int, Adapter] = {}
        try:
            for index in indices:
                self.adapters[index] = make(index)
        except BaseException:
            self.close()
            raise

    def run(self, orders: list[Order]) -> list[Outcome]:
        return [getattr(self.adapters[index], name)(argument) for index, name, argument in orders]

    def close(self) -> None:
        while self.adapters:
            self.adapters.popitem()[1].close()


class Separate:
    """An environment for each copy. With no codec, states and actions pass as they are."""

    in_lockstep = False

    def __init__(self, crew: Crew, codec: Codec | None = None) -> None:
        self.count = crew.count
        self._crew = crew
        self._codec = codec

    def reset(self, seeds: Sequence[int]) -> Step:
        self._last = self._run([(index, "begin", seed) for index, seed in enumerate(seeds)])
        return self._last

    def step(self, actions: Any, moving: Array, restarts: Mapping[int, int] = {}) -> Step:
        if self._codec:
            actions = self._codec.actions.to_env(actions)
        orders: list[Order] = [
            (index, "reset", restarts[index]) if index in restarts else (index, "step", action)
            for index, (action, moves) in enumerate(zip(actions, moving.tolist(), strict=True))
            if moves or index in restarts
        ]
        step = self._run(orders)
        if len(orders) < len(moving):
            step = self._among_the_rest(step, [index for index, _, _ in orders])
        self._last = step
        return step

    def close(self) -> None:
        self._crew.close()

    def _run(self, orders: list[Order]) -> Step:
        states, masks, rewards, terminated, ended = zip(*self._crew.run(orders), strict=True)
        return Step(
            self._codec.encode(states) if self._codec else np.fromiter(states, object),
            None if masks[0] is None else np.array(masks),
            np.array(rewards),
            np.array(terminated),
            np.array(ended),
        )

    def _among_the_rest(self, moved: Step, indices: list[int]) -> Step:
        last = self._last
        whole = Step(
            last.states.copy(),
            None if last.masks is None else last.masks.copy(),
            np.zeros_like(last.rewards),
            np.zeros_like(last.terminated),
            np.zeros_like(last.ended),
        )
        for column, part in zip(whole, moved, strict=True):
            if column is not None:
                column[indices] = part
        return whole


class Vectorized:
    """An environment's own vector version. A copy that has ended spends a step on its reset."""

    in_lockstep = True

    def __init__(
        self, envs: gym.vector.VectorEnv[Any, Any, Any], codec: Codec, masked: bool = False
    ) -> None:
        self.count = envs.num_envs
        self._envs = envs
        self._codec = codec
        self._read_masks = mask_reader(envs) if masked else None

    def reset(self, seeds: Sequence[int]) -> Step:
        states, info = self._call(self._envs.reset, seed=seeds[0])
        nothing = np.zeros(self.count, bool)
        masks = self._masks(states, info, ended=nothing)
        return Step(self._encode(states), masks, np.zeros(self.count), nothing, nothing)

    def step(self, actions: Any, moving: Array, restarts: Mapping[int, int] = {}) -> Step:
        states, rewards, terminated, truncated, info = self._call(
            self._envs.step, self._batch(actions)
        )
        rewards = np.array(rewards, float)
        if not rewards @ rewards <= FLOAT32_MAX**2:
            checked_reward(rewards[np.abs(rewards).argmax()].item())
        terminated = np.array(terminated, bool)
        ended = terminated | truncated
        masks = self._masks(states, info, ended)
        return Step(self._encode(states), masks, rewards, terminated, ended)

    def close(self) -> None:
        self._envs.close()

    def _batch(self, choices: Array) -> Any:
        actions, space = self._codec.actions, self._envs.single_action_space
        if actions.is_discrete:
            return choices[:, 0] + actions.description["start"]
        empty: Any = gym.vector.utils.create_empty_array(space, self.count)
        return gym.vector.utils.concatenate(space, actions.to_env(choices), empty)

    def _masks(self, states: Any, info: Any, ended: Array) -> Array | None:
        """As for one environment, a final state needs no mask."""
        if self._read_masks is None:
            return None
        actions, given = self._codec.actions, self._call(self._read_masks, states, info)
        masks = np.zeros((self.count, actions.width), bool)
        if isinstance(given, np.ndarray) and given.shape == masks.shape:
            masks = given.astype(bool)
        is_stuck = ~actions.leaves_a_choice(masks)
        if (is_stuck & ~ended).any():
            raise EnvError(
                f"its vector version's action masks must be an array of shape {masks.shape} "
                f"that leaves each copy a choice; got {given!r:.200}"
            )
        masks[is_stuck] = True
        return masks

    def _encode(self, states: Any) -> Array:
        space = self._codec.states
        if isinstance(states, np.ndarray) and states.shape[1:] == space.input_shape:
            rows = np.array(states, space.input_dtype, order="C")
            if np.count_nonzero(np.isfinite(rows)) == rows.size:
                return rows
        return self._codec.encode([*gym.vector.utils.iterate(self._envs.observation_space, states)])

    def _call(self, method: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        try:
            return method(*arguments, **named)
        except (Exception, SystemExit) as error:
            raise EnvError(in_words(error)) from error
