"""The policy file: what it holds, and how to ask it for actions."""

from poise.policy.policy import Decisions, Policy

__all__ = ["Decisions", "Policy"]
