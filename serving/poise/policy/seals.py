"""The checksum at the end of a policy file, which shows it to be whole."""

import hashlib
import re

from poise.errors import PolicyError

PRODUCER = "poise"

# Protocol buffers concatenate, so these bytes append one more `metadata_props` entry to a model.
_SEAL_START = b"\x72\x4c\x0a\x08checksum\x12\x40"
_SEAL_LENGTH = len(_SEAL_START) + 64
_ANY_SEAL = re.compile(re.escape(_SEAL_START) + rb"[0-9a-f]{64}")
_PRODUCER_FIELD = b"\x12\x05" + PRODUCER.encode()


def seal(model: bytes) -> bytes:
    return model + _seal_for(model)


def unseal(content: bytes) -> bytes:
    """Another tool may have put more after the seal. A file that was cut short has none."""
    model, seals = _ANY_SEAL.subn(b"", content)
    if not seals:
        raise PolicyError("it is cut short, or has lost Poise's metadata")
    return model


def is_ours(content: bytes) -> bool:
    """Either end will do: a file that is half overwritten may have only one of them."""
    return content.startswith(_PRODUCER_FIELD, 2) or content[-_SEAL_LENGTH:-64] == _SEAL_START


def check_seal(content: bytes) -> None:
    if not content.endswith(_seal_for(memoryview(content)[:-_SEAL_LENGTH])):
        raise PolicyError(
            "its checksum does not match: it was cut short or changed after export; copy or "
            "export it again, or, if you changed it on purpose, run `poise seal` on it"
        )


def _seal_for(model: bytes | memoryview) -> bytes:
    return _SEAL_START + hashlib.sha256(model).hexdigest().encode()
