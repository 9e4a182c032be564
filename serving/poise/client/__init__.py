"""The Python client of the service."""

from poise.client.client import Client

__all__ = ["Client"]
