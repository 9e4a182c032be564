"""An episode as an animated GIF."""

from pathlib import Path
from typing import Any

from poise.environments.recipe import Env
from poise.errors import EnvError, needing_extra
from poise.files import replacing

_MOST_FRAMES = 500
_SHORTEST_MILLISECONDS = 20  # browsers slow quicker frames down


class Recording:
    """A long episode is sped up, so that memory stays bounded."""

    def __init__(self) -> None:
        with needing_extra("record", "--record"):
            import pygame  # noqa: F401 - Gymnasium's environments draw with it
            from PIL import Image
        self._to_image = Image.fromarray
        self._frames: list[Any] = []
        self._steps = 0
        self._stride = 1
        self._rate = 30

    def capture(self, env: Env) -> None:
        self._rate = env.metadata.get("render_fps", self._rate)
        if self._steps % self._stride == 0:
            frame: Any = env.render()
            if frame is None:
                raise EnvError("the environment draws nothing, so it cannot be recorded")
            pixels = frame * 255 if frame.dtype.kind == "f" and frame.max() <= 1 else frame
            self._frames.append(self._to_image(pixels.astype("uint8")).quantize(64, method=2))
            if len(self._frames) > _MOST_FRAMES:
                self._frames, self._stride = self._frames[::2], 2 * self._stride
        self._steps += 1

    def save(self, path: Path) -> None:
        duration = max(_SHORTEST_MILLISECONDS, 1000 // self._rate)
        first, *others = self._frames
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            first.save(file, "GIF", save_all=True, append_images=others, duration=duration, loop=0)
