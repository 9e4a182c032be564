import os

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from servers import Server

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def front():
    """`poise serve`, with the bundled policy."""
    with Server() as server:
        yield server


@pytest.fixture(scope="session")
def flask():
    with Server(flask=True) as server:
        yield server


@pytest.fixture(params=["front", "flask"])
def server(request):
    """Both ways in."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def zoo(tmp_path_factory):
    """A folder with a policy of each kind."""
    import gymnasium as gym
    from gymnasium import spaces

    from bakery import Bakery
    from policies import foreign, untrained

    folder = tmp_path_factory.mktemp("mes données")
    untrained(folder / "bakery/policy.onnx", Bakery().observation_space, 9, masked=True)
    untrained(folder / "blackjack.onnx", gym.make("Blackjack-v1").observation_space)
    untrained(folder / "offset.onnx", spaces.Discrete(19, start=2), start=1)
    untrained(folder / "scalar.onnx", spaces.Box(0, 100, (1,)))
    untrained(folder / "image.onnx", spaces.Box(0, 255, (4, 84, 84), "uint8"), 6)
    untrained(folder / "flags.onnx", spaces.Box(0, 1, (5, 5, 2), bool))
    odd = spaces.Dict(
        {
            "<img src=x onerror=alert(1)>": spaces.Box(0, 1, (1,)),
            "10": spaces.Discrete(3),
            "9": spaces.Box(0, 9, (2,)),
        }
    )
    untrained(folder / "odd.onnx", odd, 3)
    foreign(folder / "other.onnx", outputs=["action"])
    return folder


@pytest.fixture(scope="session")
def zoo_front(zoo):
    with Server(zoo) as server:
        yield server


@pytest.fixture(scope="session")
def zoo_flask(zoo):
    with Server(zoo, flask=True) as server:
        yield server


@pytest.fixture(scope="session")
def kinds_front(tmp_path_factory):
    """It serves `kinds.write`'s policies, and logs its decisions to the folder `decisions`."""
    import kinds

    folder = tmp_path_factory.mktemp("kinds")
    policies = kinds.write(folder)
    decisions = tmp_path_factory.mktemp("decisions")
    with Server(folder, decision_log=decisions) as server:
        server.folder = folder
        server.policies = policies
        server.decisions = decisions
        yield server


@pytest.fixture(params=["zoo_front", "zoo_flask"])
def zoo_server(request):
    return request.getfixturevalue(request.param)
