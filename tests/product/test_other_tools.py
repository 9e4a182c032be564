"""The code in docs/other-tools.md, as it stands there."""

import json
import re
import shutil
import subprocess

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from playwright.sync_api import sync_playwright

from poise import Policy
from policies import untrained
from servers import ROOT, environment

CODE = dict(
    re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/other-tools.md").read_text(), re.DOTALL)
)
VECTOR = spaces.Box(-3, 3, (3,))
PARTS = spaces.Dict(goal=VECTOR, gear=spaces.Discrete(3), eye=spaces.Box(0, 255, (1, 36, 36), "u1"))
TORQUES = spaces.Box(np.float32([-2, 0]), np.float32([2, 10]))


@pytest.mark.filterwarnings("ignore")  # torch's, about tracing
@pytest.mark.parametrize(
    ("algorithm", "states", "actions"),
    [
        ("SAC", VECTOR, TORQUES),
        ("PPO", PARTS, TORQUES),
        ("PPO", VECTOR, spaces.MultiDiscrete([3, 4])),
        ("DQN", PARTS, spaces.Discrete(4)),
    ],
)
def test_stable_baselines3s_export_acts_as_its_model_does(tmp_path, algorithm, states, actions):
    env = gym.Env()
    env.observation_space = states
    env.action_space = actions
    kind = "MultiInputPolicy" if states is PARTS else "MlpPolicy"
    small = {} if algorithm == "PPO" else {"buffer_size": 1}
    model = getattr(sb3, algorithm)(kind, env, seed=0, **small)
    for weights in model.policy.parameters():  # or every state would get much the same action
        torch.nn.init.normal_(weights, std=weights[0].numel() ** -0.5 if weights.ndim > 1 else 0.01)
    exec(CODE["python"], recipe := {})
    recipe["export"](model, tmp_path / "model.onnx")

    policy = Policy.load(tmp_path / "model.onnx")
    states.seed(0)
    samples = [states.sample() for _ in range(20)]
    expected = np.array([model.predict(state, deterministic=True)[0] for state in samples])
    together = policy.actions_of(policy.decide(policy.space.encode_batch(samples)))
    assert len(np.unique(expected, axis=0)) > 1
    for got in (together, [policy.act(state) for state in samples]):
        assert np.shape(got) == expected.shape and np.allclose(got, expected, atol=1e-4)


@pytest.mark.install
@pytest.mark.skipif(not (shutil.which("npm") and shutil.which("chromium")), reason="needs both")
def test_a_policy_acts_in_node_and_in_a_browser(tmp_path):
    policy = untrained(tmp_path / "runs/pendulum/policy.onnx", VECTOR, TORQUES, levels=33)
    expected = policy.act([0.8, 0.6, -1.5]).tolist()
    (tmp_path / "act.mjs").write_text(CODE["js"])
    (tmp_path / "index.html").write_text(CODE["html"])
    (tmp_path / "package.json").write_text("{}")  # or npm would look for one further up
    subprocess.run(["sh", "-ec", CODE["sh"]], cwd=tmp_path, env=environment(), check=True)
    assert json.loads(subprocess.check_output(["node", "act.mjs"], cwd=tmp_path)) == expected

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        site = "http://127.0.0.1/"  # never reached: each file comes from the folder
        page.route("**", lambda r: r.fulfill(path=tmp_path / r.request.url.removeprefix(site)))
        with page.expect_console_message(lambda message: message.type == "log") as said:
            page.goto(f"{site}index.html")
        text = said.value.text
        page.context.browser.close()  # or Playwright would stop while a route is being answered
    assert json.loads(text) == expected
