"""The checkpoint file: the best policy so far, and all that the run needs to go on."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

from poise.confidence import interval
from poise.errors import PolicyError
from poise.files import replacing
from poise.policy.metadata import FORMAT as POLICY_FORMAT
from poise.policy.metadata import Metadata
from poise_training.run.judge import Choice
from poise_training.run.loop import Trainer
from poise_training.settings import MACHINE

FORMAT = 1


def save(path: Path, policy: dict[str, Any], run: dict[str, Any]) -> None:
    with replacing(path) as file:
        torch.save({"format": FORMAT, "policy": policy, "run": run}, file)


def load(path: Path) -> dict[str, Any]:
    """From a checkpoint, or from a run's folder."""
    path = path / "checkpoint.pt" if path.is_dir() else path
    problem = "it is cut short, or not a Poise checkpoint"
    try:
        with path.open("rb"):  # names a missing file better than torch does
            checkpoint = torch.load(path, "cpu", weights_only=True, mmap=True)
        if isinstance(checkpoint, dict) and {"format", "policy", "run"} <= checkpoint.keys():
            if checkpoint["format"] <= FORMAT:
                return checkpoint
            problem = f"it has format {checkpoint['format']}; upgrade Poise to read that"
    except (FileNotFoundError, PermissionError) as error:
        problem = str(error.strerror)
    except (OSError, RuntimeError, pickle.UnpicklingError):
        pass
    raise PolicyError(f"cannot load the checkpoint {path}: {problem}")


def policy_part(trainer: Trainer, choice: Choice, random_return: float) -> dict[str, Any]:
    """What an export needs: weights, metadata, and visited states to check it on."""
    problem, settings, score = trainer.problem, trainer.settings, choice.score
    space, first = problem.space, problem.actions["start"]
    states = trainer.replay.visited(10**6 if space.is_image else 10**7)
    if not len(states):
        states = space.encode(space.example())
    metadata = Metadata(
        format=POLICY_FORMAT,
        state_space=space.description,
        action_space=problem.actions,
        features=settings.feature_names or space.feature_names(),
        actions=settings.action_names or [str(first + i) for i in range(problem.actions["n"])],
        env={"id": settings.env, "args": settings.env_args, "wrappers": settings.wrappers},
        masked=problem.masked,
        seen=None if space.is_image else _seen(states, choice),
        settings=settings.model_dump(exclude=MACHINE),
        seed=settings.seed,
        evaluation=None
        if score is None
        else {
            "mean_return": score.mean,
            "interval": interval(score.returns),
            "episodes": len(score.returns),
            "cut_short": score.cut,
            "random_return": random_return,
            "steps": choice.steps,
        },
    )
    sample = torch.tensor(states[:: max(1, len(states) // 256)])
    return {"weights": choice.weights, "metadata": metadata.to_json(), "states": sample}


def _seen(rows: Any, choice: Choice) -> dict[str, list[float]]:
    # The final policy goes to places that exploration may never have reached.
    reached = rows if choice.score is None else np.concatenate([rows, choice.score.extremes])
    measures = {
        "low": reached.min(0),
        "high": reached.max(0),
        "mean": rows.mean(0, float),
        "deviation": rows.std(0, float),
    }
    return {name: values.ravel().tolist() for name, values in measures.items()}
