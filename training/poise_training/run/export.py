"""From weights to a policy file, which is checked against torch before it takes its place."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import torch

from poise.errors import PolicyError
from poise.files import replacing
from poise.policy import Policy
from poise.policy.metadata import FORMAT, METADATA_KEY, Metadata, seal
from poise.policy.model_file import ModelFile
from poise.policy.spaces import Array
from poise_training.agent.graph import to_onnx
from poise_training.agent.network import Weights, seeded_network
from poise_training.problem import Problem, Values
from poise_training.run.judge import Candidate
from poise_training.settings import Settings

_TOLERANCE = 1e-5  # of the largest Q-value, unless all are so near 0 that rounding is larger


class Exportable(NamedTuple):
    candidate: Candidate
    metadata: Metadata
    states: Array  # visited ones, to check the export on


class Exporter:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem = problem
        self.network = seeded_network(problem, settings).requires_grad_(False)

    def runner(self, weights: Weights) -> Values:
        """These weights under onnxruntime, as they would be served."""
        session = ModelFile(self._model(weights).SerializeToString(), {}).session()
        return lambda states: session.run(["q_values"], {"state": states})[0]

    def write(self, weights: Weights, metadata: Metadata, states: Array, path: Path) -> Policy:
        model = self._model(weights)
        onnx.helper.set_model_props(model, {METADATA_KEY: metadata.to_json()})
        policy = Policy(ModelFile(seal(model.SerializeToString()), {}))
        expected = self.network.q_values(torch.from_numpy(states)).numpy()
        check_parity(policy, expected, states, self.network.unit.item())
        with replacing(path) as file:
            file.write(policy.file.content)
        return policy

    def _model(self, weights: Weights) -> onnx.ModelProto:
        self.network.load_state_dict(weights)
        return to_onnx(self.network, self.problem.example())


def export(policy: Exportable, path: Path) -> Policy:
    metadata = policy.metadata
    exporter = Exporter(Problem.of(metadata), Settings.parse(metadata.settings))
    public = replace(metadata.public(), format=FORMAT)
    return exporter.write(policy.candidate.weights, public, policy.states, path)


def check_parity(policy: Policy, expected: Array, states: Array, unit: float = 0) -> None:
    """Equal Q-values give the same action, but for ties."""
    allowed = _TOLERANCE * max(np.abs(expected).max(), unit / 10)
    for count in (1, len(states)):
        q_values = policy.run(states[:count])
        if not (gap := np.abs(q_values - expected[:count]).max()) <= allowed:
            raise PolicyError(
                f"the export's Q-values differ from torch's by {gap:.3g}, and at most "
                f"{allowed:.3g} is allowed; nothing was written"
            )
