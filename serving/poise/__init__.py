"""Serve a trained policy, and ask it for actions. Nothing here needs torch."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# onnxruntime reads this once, when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from poise.client import Client
    from poise.errors import PoiseError
    from poise.policy import Policy
    from poise.review.standings import evaluate
    from poise.service.app import create_app

__all__ = ["Client", "PoiseError", "Policy", "create_app", "evaluate"]

_HOMES = {
    "Client": "poise.client",
    "PoiseError": "poise.errors",
    "Policy": "poise.policy",
    "create_app": "poise.service.app",
    "evaluate": "poise.review.standings",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command starts quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'poise' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
