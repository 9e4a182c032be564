"""Score anything that can act, in a policy's environment: a policy, a client or a user's rule."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from poise.environments.adapter import Adapter
from poise.environments.copies import Local, Separate, Step
from poise.environments.episodes import Limit, Played, Player
from poise.environments.recipe import time_limit
from poise.environments.recording import Recording
from poise.environments.stored import Setup
from poise.errors import EnvError, RequestError
from poise.policy.action_form import ActionForm, without_levels
from poise.policy.actions import LEVELS, Actions
from poise.policy.metadata import Metadata
from poise.policy.spaces import Array, Json
from poise.stats import mean_of

Act = Callable[[Any, Any], Any]  # from a state and a mask, or None, to an action
Agent = Callable[[], Act]  # gives one for each episode


@dataclass(frozen=True)
class Score:
    played: Played
    saw_gain: bool  # whether any reward was above 0
    saw_loss: bool
    gain = None  # it has no rival

    def figures(self) -> Json:
        played = self.played
        return {
            "mean_return": played.mean,
            "interval": mean_of(played.returns).interval,
            "episodes": len(played.returns),
            "steps": played.steps,
            "cut_short": played.cut_short,
            "returns": played.returns.tolist(),
        }

    def summary(self) -> str:
        played = self.played
        count = len(played.returns)
        what = f"Mean return over {count:,} episodes" if count > 1 else "Return"
        text = f"{what}: {mean_of(played.returns)}"
        if played.cut_short:
            text += f"\n{played.cut_short} of {count} had not ended, and were cut short."
        return text


@dataclass(frozen=True)
class Evaluation:
    """The same episodes for whoever acts, in an environment that is made anew for each."""

    policy: Metadata
    setup: Setup
    seeds: range

    def actions(self) -> Actions:
        with closing(self._adapter()) as adapter:
            return adapter.actions

    def score(self, agent: Agent, film: Recording | None = None) -> Score:
        adapter = self._adapter(**{"render_mode": "rgb_array"} if film else {})
        signs: set[bool] = set()
        act: Act

        def on_start() -> None:
            nonlocal act
            act = agent()

        def watch(step: Step, _moving: Array) -> None:
            if reward := step.rewards[0]:
                signs.add(bool(reward > 0))

        def actor(step: Step) -> list[Any]:
            if film:
                film.capture(adapter.env)
            try:
                return [act(step.states[0], None if step.masks is None else step.masks[0])]
            except RequestError as error:
                raise EnvError(f"the policy refused a state: {error}") from None

        with closing(Separate(Local(lambda _index: adapter, [0]))) as copies:
            limit = Limit.of(self.setup.episode_limit, time_limit(adapter.env))
            played = Player(copies, actor, watch, on_start).play(self.seeds, limit)
        return Score(played, saw_gain=True in signs, saw_loss=False in signs)

    def _adapter(self, **args: Any) -> Adapter:
        policy, recipe = self.policy, self.setup.recipe
        use_masks = bool(policy.actions and policy.settings.get("use_masks", True))
        levels = policy.settings.get("levels", LEVELS)
        adapter = Adapter(replace(recipe, args=recipe.args | args), use_masks, levels)
        if problem := misfit(policy, adapter.actions):
            adapter.close()
            raise EnvError(f"the policy's {problem}")
        return adapter


def misfit(policy: Metadata, actions: Actions) -> str | None:
    """Why an environment with these actions cannot take the policy's, if it cannot."""
    is_from_table = policy.data is not None  # which may lack some of the actions
    if is_from_table and actions.is_discrete:
        fits = set(Actions(policy.action_space or {}).names()) <= set(actions.names())
    elif policy.actions and not is_from_table:
        fits = without_levels(policy.action_space) == without_levels(actions.description)
    else:
        fits = _has_room_for(actions, ActionForm(policy.action_space))
    if fits:
        return None
    problem = (
        f"actions are {policy.action_space or 'integers'}, and these are {actions.description}"
    )
    if policy.format is None and policy.actions and not actions.is_discrete:
        problem += "; if its output is the action itself, pass --onnx-output action=NAME"
    return problem


def _has_room_for(actions: Actions, given: ActionForm) -> bool:
    """Another tool's file shows the shape of its action, and whether it is whole, but no bounds."""
    ours = [(leaf.path, leaf.shape) for leaf in actions.space.leaves]
    theirs = [(leaf.path, leaf.shape) for leaf in given.space.leaves]
    return ours == theirs and all(
        leaf.boolean or leaf.whole == other.whole
        for leaf, other in zip(actions.space.leaves, given.space.leaves, strict=True)
    )
