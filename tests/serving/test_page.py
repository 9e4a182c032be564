"""The page, in a real Chromium."""

import json
import shlex
import shutil
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from networks import shaped
from poise import Policy
from poise.environments.spaces import describe_states
from poise.policy.policy import BUNDLED
from policies import put, untrained
from servers import Server, environment

QUIET = ["background-networking", "component-update", "sync", "quic"]
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        flags = [f"--disable-{feature}" for feature in QUIET]
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags
        ).new_page()
        page.problems = []
        page.on("pageerror", lambda error: page.problems.append(error))
        page.on("console", lambda message: page.problems.append(message.text))
        yield page


def test_an_episode_survives_shoves_and_reaches_500(page, front):
    spins = []
    page.on("request", lambda request: spins.append((request.post_data_json or {}).get("state")))
    page.goto(front.url)
    for key, step in (("ArrowRight", 50), ("ArrowLeft", 250)):
        page.locator("#return").evaluate(
            "(e, step) => new Promise((done) => setInterval(() => e.innerText > step && done()))",
            step,
        )
        page.keyboard.press(key)
    expect(page.locator("#last-return")).not_to_have_text("–")  # noqa: RUF001
    assert page.inner_text("#last-return") == "500"
    form = page.locator("#fields input").evaluate_all("(all) => all.map((e) => e.valueAsNumber)")
    spins = [state[3] for state in spins if state not in (None, form)]
    jolts = np.abs(np.abs(np.diff(spins[:500])) - 0.29) > 0.08  # the cart's own push gives 0.29
    assert len(spins) >= 500 and jolts.sum() == 2
    assert not page.problems


def test_the_physics_is_gymnasiums(page, front):
    page.goto(front.url)
    env, rng = gym.make("CartPole-v1").unwrapped, np.random.default_rng(0)
    replay = """async ([state, actions]) => {
        const { step, hasFallen } = await import("./page/cartpole.js");
        return actions.map((action) => [(state = step(state, action)), hasFallen(state)]);
    }"""
    for seed in range(10):
        env.reset(seed=seed)
        for state, fallen in page.evaluate(
            replay, [env.state.tolist(), actions := rng.integers(2, size=200).tolist()]
        ):
            assert env.step(actions.pop(0))[2] == fallen
            np.testing.assert_allclose(state, env.state, atol=1e-12)
            if fallen:
                break


def test_the_form_asks_what_it_shows(page, zoo_front):
    page.goto(zoo_front.url)
    state = {"cost": 130, "days_left": 9, "stock": 40, "weekday": 5}
    for name, value in state.items():
        page.locator("#fields").get_by_label(name).fill(str(value))
    mask = [True] * 9
    for _ in range(2):
        reply = zoo_front.post({"state": state, "action_mask": mask}, "/policies/bakery/act").json
        expect(page.locator("#answer")).to_have_text(f"Action {reply['action']}")
        for shell, code in (("sh", "#curl"), ("python", "#python")):
            printed = subprocess.check_output(
                [shell, "-c", page.inner_text(code)], env=environment()
            )
            assert json.loads(printed) in (reply, reply["action"])
        mask[reply["action"]] = False
        page.locator("#mask input").nth(reply["action"]).uncheck()

    for name in ("blackjack", "offset", "image", "flags", "other", "odd"):
        page.select_option("#policies", name)
        expect(page.locator("#about")).to_contain_text(f"Name{name}")
        expect(page.locator("#answer")).to_contain_text("Action")
    page.locator("#fields").get_by_label("<img src=x onerror=alert(1)>").fill("0.25")
    expect(page.locator("#curl")).to_contain_text('"<img src=x onerror=alert(1)>":0.25')
    expect(page.locator("#legend li")).not_to_have_count(0)
    assert page.locator("main img").count() == 0 and not page.problems


def test_it_asks_for_the_key_follows_a_swap_and_notices_the_end(page, tmp_path):
    put(path := tmp_path / "policy.onnx", BUNDLED.read_bytes())
    with Server(path, api_key="clé") as server:
        assert "default-src 'none'" in page.goto(server.url).headers["content-security-policy"]
        page.get_by_label("API key").fill("clé")
        page.keyboard.press("Enter")
        expect(page.locator("#live")).to_be_visible()
        about = Policy.load(BUNDLED).metadata
        other = untrained(path, names=about.actions, features=about.features)
        expect(page.locator("#about")).to_contain_text(other.version)
        assert not page.problems
    expect(page.locator("#status")).to_contain_text("not answering")


def test_a_state_with_its_own_mask_is_asked_once_and_as_made_up(page, tmp_path):
    space = gym.spaces.Dict(
        {"action_mask": gym.spaces.MultiBinary(2), "x": gym.spaces.Box(0, 1, (2,))}
    )
    shaped(tmp_path / "policy.onnx", state_space=describe_states(space), masked=True)
    with Server(tmp_path) as server:
        page.goto(server.url)
        for forbidden in (0, 1):
            for action in (1 - forbidden, forbidden):
                page.locator("#fields input").nth(action).fill(str(int(action != forbidden)))
            expect(page.locator("#answer")).to_have_text(f"Action {1 - forbidden}")
            expect(page.locator("#bars .forbidden")).to_have_text(str(forbidden))
        assert page.locator("#mask input").count() == 0
        assert server.metric("poise_actions_total") == 0 < server.metric("poise_made_up_total")


def test_every_kind_of_policy_is_asked_and_what_cannot_be_drawn_is_said(page, kinds_front):
    page.goto(kinds_front.url)
    for name, policy in kinds_front.policies.items():
        page.select_option("#policies", name)
        expect(page.locator("#about")).to_contain_text(f"Name{name}Version")
        asked = json.loads(shlex.split(page.inner_text("#curl"))[-1])
        reply = kinds_front.post(asked, f"/policies/{name}/act", poise_made_up="true").json
        expect(page.locator("#answer")).to_contain_text("Action ")
        page.wait_for_function(
            "(action) => answer.innerText.startsWith(`Action ${JSON.stringify(action)}`)",
            arg=reply["action"],
        )
        said = page.inner_text("#limits")
        assert ("has memory" in said) == bool(policy.window)
        assert ("cannot yet draw" in said) == (not policy.form.is_discrete)
        assert ("as JSON" in said) == (name in ("table", "sight", "diary"))
        assert page.is_visible("#map-card") == (not said)
        assert bool(page.locator("#bars > div").count()) == policy.form.is_discrete
        if name == "diary":
            printed = subprocess.check_output([sys.executable, "-c", page.inner_text("#python")])
            assert json.loads(printed) == reply["action"]
    assert not page.problems
