"""Try an environment before training, to find the problem that it poses and how to run it."""

import copy
import time
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from poise.environments import global_random
from poise.environments.adapter import Adapter
from poise.environments.copies import Codec, Copies, Local, Separate, Vectorized
from poise.environments.episodes import Limit
from poise.environments.memory import Remembering
from poise.environments.processes import Processes
from poise.environments.recipe import Env, Recipe, layers, time_limit
from poise.environments.spaces import describe_states
from poise.errors import EnvError, RequestError
from poise.machine import cpu_count
from poise.policy.metadata import Metadata
from poise.policy.spaces import Array, Space, build_space
from poise_training.problem import Problem, Stack
from poise_training.settings import Settings
from poise_training.simulator import precision
from poise_training.simulator.discovery import Survey

_SAMPLE_STEPS = 20, 120  # the fewest and the most
_SAMPLE_STEPS_FOR_TEXT = 1000
_SLOW_STEP_SECONDS = 3e-4  # about three times the cost of asking another process for a step
_LEARNS_STATISTICS = (wrappers.NormalizeObservation, wrappers.NormalizeReward)
_KEEPS_STATES = (wrappers.TimeLimit, gym.RewardWrapper, gym.ActionWrapper)


@dataclass(frozen=True)
class Simulator:
    recipe: Recipe
    problem: Problem
    levels: int
    time_limit: int | None
    generators: set[str]  # the global ones that it draws from
    is_exclusive: bool  # only one can exist at a time
    vector_spec: Any  # its entry in the registry, if it has a vector version of its own
    processes: int  # the most that its copies are spread over
    may_stay_local: bool  # if they cannot be sent to other processes
    notes: list[str]  # what it does with the parts of the state that are no plain numbers

    def copies(self, count: int) -> Copies:
        copies, window = self._plain_copies(count), self.problem.window
        return Remembering(copies, window) if window else copies

    def for_scores(self) -> "Simulator":
        """With no time limit, an episode may have to play on alone, which none in a vector can."""
        return replace(self, vector_spec=None) if Limit.of(None, self.time_limit).patience else self

    def _plain_copies(self, count: int) -> Copies:
        codec = Codec(self.problem.states, self.problem.actions)
        if self.vector_spec:
            return Vectorized(_make_vector(self.vector_spec, count), codec, self.problem.masked)
        make = partial(Adapter, self.recipe, self.problem.masked, self.levels, self.generators)
        if (processes := min(self.processes, count)) > 1:
            try:
                return Separate(Processes(make, count, processes), codec)
            except EnvError:
                if not self.may_stay_local:
                    raise
        return Separate(Local(make, range(count)), codec)


@dataclass
class _Sample:
    """Some steps of random play."""

    masked: bool = False
    states: list[Any] = field(default_factory=list)
    opening: int = 0  # how many of them are the first episode's
    seconds: list[float] = field(default_factory=list)  # of each step
    generators: set[str] = field(default_factory=set)
    waits: bool = False  # it spends its time waiting, and not computing


def probe(recipe: Recipe, settings: Settings, earlier: Metadata | None = None) -> Simulator:
    """`earlier` is the policy whose weights the run goes on with."""
    with closing(Adapter(recipe, settings.use_masks, settings.levels)) as adapter:
        env = adapter.env
        _refuse_learning_wrappers(env)
        described = describe_states(env.observation_space)
        survey = Survey(described, settings)
        try:
            sample = _play_randomly(adapter, survey, settings)
            notes = survey.adopt(earlier.state_space) if earlier else survey.complete()
            if earlier and _takes(build_space(earlier.state_space), build_space(described), sample):
                described = earlier.state_space
            codec = Codec(build_space(described), adapter.actions)
            rows = [codec.encode([state])[0] for state in sample.states]
        except EnvError as error:
            raise EnvError(f"the environment failed in a trial before training: {error}") from error
        stack = _stack(env, rows[: sample.opening])
        problem = Problem(*codec, sample.masked, stack, settings.history)
        problem.check(settings)
        precision.check(codec.states, sample.states, settings.feature_names)
        may_be_vector = not (sample.generators or recipe.wrappers)
        return Simulator(
            recipe,
            problem,
            settings.levels,
            time_limit(env),
            sample.generators,
            is_exclusive=settings.envs == 1 or _is_exclusive(env, recipe, settings),
            vector_spec=_vector_spec(env, recipe, problem) if may_be_vector else None,
            processes=_processes(sample, settings),
            may_stay_local=settings.parallel == "auto",
            notes=notes,
        )


def _play_randomly(adapter: Adapter, survey: Survey, settings: Settings) -> _Sample:
    """Where texts are to be counted, it also starts many episodes, as each may have its own."""
    rng, actions = np.random.default_rng(settings.seed), adapter.actions
    global_random.seed_all(settings.seed)
    before = global_random.fingerprints()
    started, computed = time.perf_counter(), time.process_time()
    outcome = adapter.reset(settings.seed)
    sample = _Sample(masked=outcome.mask is not None)
    usual = int(np.clip(settings.steps // 100, *_SAMPLE_STEPS))
    episode = 0
    for step in range(_SAMPLE_STEPS_FOR_TEXT if survey.is_counting_texts else usual):
        survey.note(outcome.state)
        if step < usual:
            sample.states.append(copy.deepcopy(outcome.state))
            sample.opening += episode == 0
        choices = actions.best(rng.random((1, actions.width)), outcome.mask)
        stepping = time.perf_counter()
        if outcome.ended or (step > usual and step % 5 == 0):
            episode += 1
            outcome = adapter.reset(settings.seed + episode)
        else:
            outcome = adapter.step(actions.to_env(choices)[0])
        sample.seconds.append(time.perf_counter() - stepping)
    after = global_random.fingerprints()
    sample.generators = {name for name in before if before[name] != after[name]}
    sample.waits = time.process_time() - computed < (time.perf_counter() - started) / 4
    return sample


def _takes(earlier: Space, own: Space, sample: _Sample) -> bool:
    """A table's space has only names and numbers, so it may take the states of another layout."""
    if earlier.layout == own.layout or earlier.description["type"] != "Dict":
        return False
    try:
        earlier.encode_batch(sample.states)
    except RequestError:
        return False
    return True


def _refuse_learning_wrappers(env: Env) -> None:
    if learners := [layer for layer in layers(env) if isinstance(layer, _LEARNS_STATISTICS)]:
        raise EnvError(
            f"{type(learners[0]).__name__} learns statistics that a policy file cannot hold; "
            "remove it, as Poise scales states and rewards itself"
        )


def _is_exclusive(env: Env, recipe: Recipe, settings: Settings) -> bool:
    try:
        second = recipe.make()
    except EnvError as error:
        if settings.envs is None:
            return True
        raise EnvError(f"for a second copy, {error}; if only one can exist, set envs = 1") from None
    with closing(second):
        if second.unwrapped is env.unwrapped:
            raise EnvError(
                "Poise steps many copies, so the function must make a new one each time; "
                "or set envs = 1"
            )
    return False


def _processes(sample: _Sample, settings: Settings) -> int:
    one_each = 4096
    if settings.parallel != "auto":
        return one_each if settings.parallel else 1
    if np.median(sample.seconds) < _SLOW_STEP_SECONDS or cpu_count() == 1:
        return 1
    return one_each if sample.waits else cpu_count()


def _stack(env: Env, states: list[Array]) -> Stack | None:
    outer = next(layer for layer in layers(env) if not isinstance(layer, _KEEPS_STATES))
    if type(outer) is not wrappers.FrameStackObservation:
        return None
    if not isinstance(outer.env.observation_space, gym.spaces.Box):
        return None
    if not all(np.array_equal(old[1:], new[:-1]) for old, new in pairwise(states)):
        raise EnvError("it reuses its state's array, which breaks frame stacking; return a copy")
    return Stack(outer.stack_size, None if outer.padding_type == "reset" else outer.padding_value)


def _vector_spec(env: Env, recipe: Recipe, problem: Problem) -> Any:
    """A vector version is used only if it has the same spaces and masks, and restarts as usual."""
    is_registered = isinstance(recipe.id, str) and recipe.id.rpartition(":")[2] in gym.registry
    if not (is_registered and env.spec and env.spec.vector_entry_point):
        return None
    try:
        with closing(_make_vector(env.spec, 2)) as envs:
            spaces = envs.single_observation_space, envs.single_action_space
            restarts = envs.metadata.get("autoreset_mode", gym.vector.AutoresetMode.NEXT_STEP)
            Vectorized(envs, Codec(problem.states, problem.actions), problem.masked).reset([0])
    except Exception:  # it does not take these arguments, or gives no masks
        return None
    is_alike = spaces == (env.observation_space, env.action_space)
    return env.spec if is_alike and restarts == gym.vector.AutoresetMode.NEXT_STEP else None


def _make_vector(spec: Any, count: int) -> gym.vector.VectorEnv[Any, Any, Any]:
    return gym.make_vec(spec, count, "vector_entry_point")
