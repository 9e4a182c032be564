"""Read an ONNX file into onnxruntime, or say what the file is instead."""

import hashlib
import re
import stat
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnxruntime

from poise.errors import PolicyError
from poise.policy.seals import check_seal, is_ours

# How a tensor's `external_data` names its file: the key, then a string of at most 127 bytes.
_EXTERNAL_LOCATION = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")
_MOST_BYTES = 2**31  # of a protocol buffer


@dataclass(frozen=True)
class ModelFile:
    """The bytes are read once, so that what is checked, hashed and run is the same thing."""

    content: bytes
    weights: dict[str, bytes]  # files beside it that another tool keeps the weights in

    @classmethod
    def read(cls, path: Path) -> "ModelFile":
        try:
            content = _read(path)
            _refuse_lookalikes(content)
            if is_ours(content):
                check_seal(content)
                return cls(content, {})
            names = sorted(_external_names(content))
            return cls(content, {name: _read(path.parent / name) for name in names})
        except OSError as error:
            what = "" if error.filename == str(path) else f": {error.filename}"
            raise PolicyError(f"{error.strerror}{what}") from None

    @property
    def size(self) -> int:
        return len(self.content) + sum(map(len, self.weights.values()))

    @cached_property
    def version(self) -> str:
        digest = hashlib.sha256(self.content)
        for data in self.weights.values():
            digest.update(data)
        return digest.hexdigest()[:12]

    def session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        # Workers are processes. Thread pools would spin on their cores, and not survive a fork.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # With these, each session would keep the memory of the largest batch that it ever ran.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = 4
        if self.weights:
            options.add_external_initializers_from_files_in_memory(
                list(self.weights), list(self.weights.values()), [*map(len, self.weights.values())]
            )
        try:
            return onnxruntime.InferenceSession(self.content, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base
            if versions := re.search(
                r"IR version: (\d+), max supported IR version: (\d+)", str(error)
            ):
                raise PolicyError(
                    f"it has ONNX IR version {versions[1]}, and this onnxruntime reads up to "
                    f"{versions[2]}; export it with a lower ir_version, or upgrade onnxruntime"
                ) from None
            reason = str(error).strip().splitlines()[0]
            raise PolicyError(f"it is cut short, or not an ONNX model ({reason})") from None


def _read(path: Path) -> bytes:
    about = path.stat()
    if not stat.S_ISREG(about.st_mode):  # a pipe or a device may never end
        raise PolicyError(f"{path.name} is not a plain file")
    if about.st_size > _MOST_BYTES:
        raise PolicyError(f"{path.name} is over 2 GiB")
    return path.read_bytes()


def _refuse_lookalikes(content: bytes) -> None:
    if not content:
        raise PolicyError("the file is empty")
    if content.startswith(b"version https://git-lfs"):
        raise PolicyError("it is a Git LFS pointer, not the file itself; run `git lfs pull`")
    if content.startswith(b"PK\x03\x04"):
        raise PolicyError(
            "it is a checkpoint or another zip file; make a policy from a Poise checkpoint with "
            "`poise export CHECKPOINT --out policy.onnx`"
        )


def _external_names(content: bytes) -> set[str]:
    names = {
        content[match.end() : match.end() + match[1][0]].decode(errors="replace")
        for match in _EXTERNAL_LOCATION.finditer(content)
    }
    for name in names:
        if Path(name).name != name or "\0" in name:
            raise PolicyError(f"its weights must be in a file beside it, not at {name!r}")
    return names
