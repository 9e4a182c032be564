"""What `--resume` needs to know of seeds that had not begun."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from poise.errors import UsageError
from poise.files import read_toml, replacing
from poise_training.run import checkpoint
from poise_training.run.checkpoint import Checkpoint
from poise_training.run.folder import PLAN
from poise_training.settings import Settings, to_toml

_ORIGIN = "seeds/.from.pt"


@dataclass(frozen=True)
class Plan:
    settings: Settings  # the first seed's
    count: int

    def __post_init__(self) -> None:
        if type(self.count) is not int or self.count < 1:
            raise UsageError(f"seeds is how many runs to make, at least 1; got {self.count!r}")

    @classmethod
    def load(cls, folder: Path) -> Self:
        values = read_toml(folder / PLAN)
        count = values.pop("seeds", None)
        return cls(Settings.parse(values), count)

    @property
    def seeds(self) -> range:
        return range(self.settings.seed, self.settings.seed + self.count)

    def save(self, folder: Path, earlier: Checkpoint | None) -> None:
        """`earlier` holds the weights that every seed starts from."""
        (folder / "seeds").mkdir(exist_ok=True)
        if earlier:
            checkpoint.save(
                folder / _ORIGIN, earlier._replace(run=earlier.run._replace(trainer={}))
            )
        with replacing(folder / PLAN) as file:
            file.write(to_toml({"seeds": self.count} | self.settings.model_dump()).encode())


def folder_of(seed: int, folder: Path) -> Path:
    """Two deep, so that `poise serve` takes the whole folder for one policy."""
    return folder / "seeds" / str(seed)


def origin(folder: Path) -> Checkpoint | None:
    path = folder / _ORIGIN
    return checkpoint.load(path) if path.exists() else None
