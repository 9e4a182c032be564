"""Environments in a user's own files: where their errors are, and what they draw at random."""

import json

import pytest
from gymnasium import spaces
from gymnasium.utils import seeding

from poise.environments.adapter import Adapter
from poise.environments.recipe import Recipe
from policies import untrained
from runs import run
from servers import poise

SHOP = """\
import random
import gymnasium as gym
from gymnasium.utils import seeding

class Shop(gym.Env):
    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(1000)

    def __init__(self):
        self.price = {at_first}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {{}}

    def step(self, action):
        return 0, self.price + {at_a_step}, True, False, {{}}

class Taxed(gym.RewardWrapper):
    def __init__(self):
        super().__init__(Shop())
        self.tax = self.np_random.random()

    def reward(self, reward):
        return reward - self.tax
"""


def shop(folder, at_first="0", at_a_step="0"):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"shop_{folder.name.replace('-', '_')}.py"  # a module is imported only once
    path.write_text(SHOP.format(at_first=at_first, at_a_step=at_a_step))
    return path


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "p.onnx"
    untrained(path, spaces.Discrete(1), 1000)
    return path


@pytest.mark.parametrize("folder", ["poise", "poise_training/envs", "lib/site-packages"])
def test_an_error_names_the_users_file_wherever_it_lies(policy, tmp_path, folder):
    path = shop(tmp_path / folder, at_a_step="random.choice([])")
    ended = poise("evaluate", policy, "--env", f"{path}:Shop")
    assert ended.returncode == 1 and f"({path.name}, line 17)" in ended.stderr


@pytest.mark.parametrize(
    ("name", "at_first", "at_a_step"),
    [
        ("Shop", "self.np_random.random()", "0"),
        ("Shop", "self.action_space.sample()", "0"),  # a space that all instances share
        ("Shop", "gym.spaces.Box(0, 1, ()).sample()", "0"),
        ("Shop", "seeding.np_random()[0].random()", "0"),
        ("Shop", "self.action_space.sample()", "self.action_space.sample()"),
        ("Shop", "0", "self.action_space.sample()"),
        ("Taxed", "0", "0"),
    ],
)
def test_a_policy_is_exactly_as_good_as_itself(policy, tmp_path, name, at_first, at_a_step):
    env = f"{shop(tmp_path, at_first, at_a_step)}:{name}"
    ended = run("evaluate", policy, "--against", policy, "--env", env, "--episodes=20", "--json")
    found = json.loads(ended.stdout)
    assert found["difference"] == 0
    assert found["mean_return"] != 0
    assert (len(set(found["returns"])) > 1) == (at_a_step != "0")


def test_copies_draw_apart_and_a_seed_of_the_users_own_is_kept(tmp_path):
    own = "gym.spaces.Discrete(1000, seed=5).sample()"
    recipe = Recipe(f"{shop(tmp_path, f'(self.np_random.random(), {own})')}:Shop")
    first, second = (Adapter(recipe, use_masks=False, index=index).env.price for index in range(2))
    assert first[0] != second[0]
    assert first[1] == second[1] == spaces.Discrete(1000, seed=5).sample()
    assert seeding.np_random()[1] != seeding.np_random()[1]  # Gymnasium is left as it was
