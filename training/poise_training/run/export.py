"""From weights to a policy file, which is checked against torch before it takes its place."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx import helper

from poise.errors import PolicyError
from poise.files import replacing
from poise.policy import Policy
from poise.policy.metadata import METADATA_KEY, Metadata, seal
from poise.policy.model_file import ModelFile
from poise.policy.spaces import Array, Space, build_space
from poise_training.agent.graph import to_onnx
from poise_training.agent.network import Network
from poise_training.settings import Settings
from poise_training.world.collector import Values

_TOLERANCE = 1e-5  # of the largest Q-value, unless all are so near 0 that rounding is larger


class Exporter:
    def __init__(self, space: Space, actions: int, settings: Settings) -> None:
        self.space, self.actions = space, actions
        with torch.random.fork_rng(devices=[]):
            self.network = Network(space, actions, settings).requires_grad_(False)

    def runner(self, weights: dict[str, Any]) -> Values:
        """These weights under onnxruntime, as they would be served."""
        session = ModelFile(self._model(weights).SerializeToString(), {}).session()
        return lambda states: session.run(["q_values"], {"state": states})[0]

    def write(
        self, weights: dict[str, Any], metadata: Metadata, states: Array, path: Path
    ) -> Policy:
        model = self._model(weights)
        helper.set_model_props(model, {METADATA_KEY: metadata.to_json()})
        policy = Policy(ModelFile(seal(model.SerializeToString()), {}))
        expected = self.network.q_values(torch.from_numpy(states)).numpy()
        check_parity(policy, expected, states, self.network.unit.item())
        with replacing(path) as file:
            file.write(policy.file.content)
        return policy

    def _model(self, weights: dict[str, Any]) -> Any:
        self.network.load_state_dict(weights)
        return to_onnx(self.network, self.space, self.actions)


def export(saved: dict[str, Any], path: Path) -> Policy:
    """`saved` is the policy part of a checkpoint."""
    metadata = Metadata.from_json(saved["metadata"])
    space, settings = (
        build_space(metadata.state_space),
        Settings.parse(metadata.settings),
    )
    exporter = Exporter(space, len(metadata.actions), settings)
    return exporter.write(saved["weights"], metadata, saved["states"].numpy(), path)


def check_parity(policy: Policy, expected: Array, states: Array, unit: float = 0) -> None:
    """Equal Q-values give the same action, but for ties."""
    everything = np.ones(expected.shape, bool)
    allowed = _TOLERANCE * max(np.abs(expected).max(), unit / 10)
    for count in (1, len(states)):
        q_values = policy.decide(states[:count], everything[:count]).q_values
        if not (gap := np.abs(q_values - expected[:count]).max()) <= allowed:
            raise PolicyError(
                f"the export's Q-values differ from torch's by {gap:.3g}, and at most "
                f"{allowed:.3g} is allowed; nothing was written"
            )
