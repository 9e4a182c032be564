"""The live episode."""

import re

import gymnasium as gym
import numpy as np
import pytest
from playwright.sync_api import expect

from browsing import visit
from poise import Policy
from poise.policy.policy import BUNDLED
from policies import put, untrained
from servers import Server

CARTPOLE = Policy.load(BUNDLED).metadata


def wait_for_steps(page, steps):
    expect(page.locator("#return")).to_have_text(re.compile(rf"^({'|'.join(map(str, steps))})$"))


def angle(page):
    return float(page.get_attribute("#pole", "transform").removeprefix("rotate(")[:-1])


def test_the_physics_and_the_limits_are_gymnasiums(page, awkward):
    page.goto(awkward.url)
    env, rng = gym.make("CartPole-v1").unwrapped, np.random.default_rng(0)
    replay = """async ([state, actions]) => {
        const { step, hasFailed } = await import("./page/cartpole.js");
        return actions.map((action) => [(state = step(state, action)), hasFailed(state)]);
    }"""
    for seed in range(10):
        env.reset(seed=seed)
        actions = rng.integers(2, size=100).tolist()
        for state, has_failed in page.evaluate(replay, [env.state.tolist(), actions]):
            assert env.step(actions.pop(0))[2] == has_failed
            np.testing.assert_allclose(state, env.state, atol=1e-12)
            if has_failed:
                break

    limit = "async (policy) => (await import('./page/cartpole.js')).episodeLimit(policy)"
    for changes, steps in [
        ({}, 500),
        ({"id": "CartPole-v0"}, 200),
        ({"args": {"max_episode_steps": 700}}, 700),
        ({"wrappers": [{"name": "TimeLimit", "max_episode_steps": 30}]}, 30),
        ({"wrappers": [{"name": "NormalizeObservation"}]}, None),
        ({"args": {"sutton_barto_reward": True}}, None),
    ]:
        assert page.evaluate(limit, {"env": CARTPOLE.env | changes, "settings": {}}) == steps


@pytest.mark.browsers
def test_an_episode_survives_shoves_and_reaches_500(page, front):
    visit(page, front.url)
    for key, steps in (("ArrowRight", range(50, 250)), ("ArrowLeft", range(250, 500))):
        wait_for_steps(page, steps)
        page.keyboard.press(key)
    expect(page.locator("#outcome")).to_contain_text("alanced for all 500 steps")


def test_a_drag_follows_the_pointer_and_hard_shoves_topple_the_pole(page, front):
    visit(page, front.url)
    expect(page.locator("#shove-right")).to_be_enabled()
    scene = page.locator("#scene").bounding_box()
    x, y = scene["x"] + scene["width"] / 2, scene["y"] + scene["height"] / 2
    tip = "(grip) => grip.getBoundingClientRect().x + grip.getBoundingClientRect().width / 2"
    page.mouse.move(x, y)
    page.mouse.down()
    before = page.locator("#grip").evaluate(tip)
    for moved in (10, 120, -60):
        page.mouse.move(x + moved, y)
        assert page.locator("#grip").evaluate(tip) - before == pytest.approx(moved, abs=1.5)

    # It pauses at the end, which so stays on screen however slow the test is.
    arrows = page.evaluate("""() => {
        new MutationObserver(() => pause.click()).observe(outcome, { childList: true });
        for (let i = 0; i < 20; i++) document.getElementById("shove-right").click();
        return arrow.getAnimations().length;
    }""")
    page.mouse.up()
    assert arrows
    expect(page.locator("#pole")).to_have_attribute("transform", "rotate(90)")
    assert page.inner_text("#outcome") == f"The pole fell after {page.inner_text('#return')} steps."
    assert float(page.locator("#live-state dd").nth(2).inner_text()) > np.radians(12)
    assert page.locator("#live-bars .bar").count() == 0


@pytest.mark.browsers
def test_paused_it_takes_no_shove_and_its_figures_are_the_drawings(page, front):
    visit(page, front.url)
    wait_for_steps(page, range(3, 400))
    page.click("#pause")
    expect(page.locator("#shove-left")).to_be_disabled()
    shown = page.locator("#live-state dd")
    expect(shown.nth(2)).to_have_text(f"{np.radians(angle(page)):.3f}")
    for _ in range(20):
        page.keyboard.press("ArrowLeft")
    steps = int(page.inner_text("#return"))
    page.click("#pause")
    wait_for_steps(page, range(steps + 15, 501))
    assert "fell" not in page.inner_text("#outcome")


@pytest.mark.browsers
def test_a_swap_starts_afresh_with_its_own_limit_and_a_refused_one_is_said(page, tmp_path):
    settings = CARTPOLE.settings | {"episode_limit": 4}
    about = {"env": CARTPOLE.env, "features": CARTPOLE.features, "names": CARTPOLE.actions}
    brief = untrained(tmp_path / "brief.onnx", settings=settings, **about)
    (folder := tmp_path / "served").mkdir()
    put(path := folder / "policy.onnx", BUNDLED.read_bytes())
    with Server(folder) as server:
        visit(page, server.url)
        wait_for_steps(page, range(5, 400))
        page.click("#pause")
        put(path, brief.file.content)
        expect(page.locator("#status")).to_contain_text(brief.version)
        assert page.inner_text("#return") == "0" and not page.inner_text("#last-return").isdigit()
        page.click("#pause")
        expect(page.locator("#outcome")).to_contain_text("alanced for all 4 steps")

        put(path, b"torn")
        expect(page.locator("#notice")).to_contain_text("Its file was refused")
        put(path, BUNDLED.read_bytes())
        expect(page.locator("#notice")).to_be_hidden()
