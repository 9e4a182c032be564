"""Vouch for a policy file that another tool has changed on purpose."""

from pathlib import Path

from poise.errors import PolicyError
from poise.files import replacing
from poise.policy.model_file import ModelFile
from poise.policy.policy import Policy, refusing
from poise.policy.seals import seal, unseal


def reseal(path: Path, out: Path) -> Policy:
    """Write it with a new checksum, if it is whole and still answers as its metadata says."""
    with refusing(f"cannot seal {path}: "):
        policy = Policy(ModelFile(seal(unseal(path.read_bytes())), {}))
        if policy.metadata.format is None:
            raise PolicyError("it is another tool's file, and needs no seal")
    with replacing(out) as file:
        file.write(policy.file.content)
    return policy
