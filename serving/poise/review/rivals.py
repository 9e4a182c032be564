"""What a policy can be set against."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from poise.client import Client
from poise.environments.adapter import in_words
from poise.environments.recipe import import_user_module
from poise.errors import PoiseError, RequestError, UsageError
from poise.policy import Policy
from poise.policy.action_form import ActionForm
from poise.policy.actions import Actions
from poise.policy.metadata import Metadata
from poise.review.evaluation import Act, Agent, Evaluation, misfit


@contextmanager
def rival(
    name: str, evaluation: Evaluation, api_key: str | None, onnx_output: str | None
) -> Iterator[Agent]:
    """`random`, a service's URL, a policy file, or `module:function`."""
    actions = evaluation.actions()
    if name == "random":
        rule = random_rule(actions, evaluation.seeds.start)
        yield lambda: rule
    elif "://" in name:
        with Client(name, api_key, made_up=True) as client:
            _check_fair(evaluation.policy, Metadata.from_fields(client.describe()), actions)
            yield lambda: _checked(client.episode().act, name, actions)
    elif ":" in name and not Path(name).exists():
        rule = _checked(_import_rule(name), name, actions)
        yield lambda: rule
    else:
        policy = Policy.load(name, onnx_output)
        _check_fair(evaluation.policy, policy.metadata, actions)
        yield lambda: _checked(policy.episode().act, name, actions)


def random_rule(actions: Actions, seed: int) -> Act:
    rng = np.random.default_rng([seed, 1])  # apart from the environment's own numbers

    def act(state: Any, mask: Any) -> Any:
        return actions.to_env(actions.best(rng.random((1, actions.width)), mask))[0]

    return act


def _check_fair(ours: Metadata, theirs: Metadata, actions: Actions) -> None:
    are_integers = actions.is_discrete and ActionForm(theirs.action_space).is_discrete
    if not are_integers and (problem := misfit(theirs, actions)):  # integers are checked one by one
        raise PoiseError(f"the rival's {problem}")
    if problem := ours.clash(theirs):
        raise PoiseError(f"the rival cannot play these episodes: {problem}; evaluate each alone")


def _import_rule(name: str) -> Any:
    module, _, function = name.rpartition(":")
    try:
        return getattr(import_user_module(module), function)
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"cannot import the rival {name}: {in_words(error)}; a rival is a policy file, a URL "
            "such as http://127.0.0.1:8000, module:function, or random"
        ) from None


def _checked(act: Act, name: str, actions: Actions) -> Act:
    def checked(state: Any, mask: Any) -> Any:
        try:
            action = act(state, mask)
        except (Exception, SystemExit) as error:
            raise PoiseError(f"the rival {name} failed: {in_words(error)}") from error
        try:
            choices = actions.choices_of(action)
        except RequestError as error:
            raise PoiseError(f"the rival {name} gave no valid action: {error}") from None
        if mask is not None and not actions.allows(mask, choices).all():
            raise PoiseError(f"the rival {name} chose action {action}, which the mask forbids")
        return actions.from_json(action)

    return checked
