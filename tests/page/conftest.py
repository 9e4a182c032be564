import shutil

import pytest
from gymnasium import spaces
from playwright.sync_api import sync_playwright

from networks import shaped
from poise.environments.spaces import describe_states
from poise.policy.spaces import build_space
from policies import untrained
from servers import Server

QUIET = [f"--disable-{each}" for each in ("background-networking", "component-update", "sync")]


@pytest.fixture(scope="package")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(
    scope="package", params=["chromium", pytest.param("firefox-esr", marks=pytest.mark.browsers)]
)
def browser(request, downloads):
    if not (program := shutil.which(request.param)):
        pytest.skip(f"needs {request.param}")
    both = {"executable_path": program, "downloads_path": downloads}
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(**both, args=QUIET)
        else:
            yield playwright.firefox.launch(**both, channel="moz-firefox")


@pytest.fixture
def page(browser):
    """No test may meet an uncaught error, or anything that the content security policy forbids."""
    page = browser.new_page(viewport={"width": 1100, "height": 900})
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda said: "Security" in said.text and problems.append(said.text))
    yield page
    page.close()
    assert not problems


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """It serves policies that are hard to show, and takes 1,000 states at once."""
    folder = tmp_path_factory.mktemp("awkward")
    categories = {
        "taxi": spaces.Discrete(500),
        "many": spaces.Discrete(12_000, start=-6000),
        "products": spaces.Dict(product=spaces.Discrete(100), weekday=spaces.Discrete(7)),
    }
    own_mask = spaces.Dict(action_mask=spaces.MultiBinary(2), x=spaces.Box(0, 1, (2,)))
    names = ["latitude", "member", "visits"]
    seen = {
        "low": [52.48, 0, 0],
        "high": [52.54, 1, 12_345],
        "mean": [52.512, 0.05, 3.3],
        "deviation": [0.017, (0.05 * 0.95) ** 0.5, 2],
    }
    free = spaces.Box(-float("inf"), float("inf"), (3,))
    for name, space in categories.items():
        described = describe_states(space)
        size = build_space(described).size
        shaped(folder / f"{name}.onnx", (), 6, size, wavy=True, state_space=described)
    untrained(folder / "places.onnx", free, 3, features=names, seen=seen)
    untrained(folder / "free.onnx", free, 3)
    untrained(folder / "long.onnx", spaces.Box(0, 1, (70,)))
    untrained(folder / "atari.onnx", spaces.Box(0, 255, (210, 160, 3), "uint8"), 6)
    untrained(folder / "frames.onnx", spaces.Box(0, 255, (4, 8, 10), "uint8"))
    untrained(folder / "planes.onnx", spaces.Box(0, 1, (3, 8, 10)))
    untrained(folder / "torque.onnx", actions=spaces.Box(-2, 2, (2,)), levels=33)
    shaped(folder / "own-mask.onnx", state_space=describe_states(own_mask), masked=True)
    shaped(folder / f"{'w' * 64}.onnx", actions=25, masked=True)
    with Server(folder, max_batch=1000) as server:
        yield server
