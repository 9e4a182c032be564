"""Start a run on a table."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from poise_training.run import folder
from poise_training.run.checkpoint import Checkpoint
from poise_training.run.inheritance import check_same_network, inherited
from poise_training.run.lifecycle import Run
from poise_training.settings import Fitted
from poise_training.table.run import settings_for, table_run
from poise_training.table.source import Reading
from poise_training.table.table import Table


@contextmanager
def run_on_data(
    reading: Reading,
    place: Path | None,
    chosen: dict[str, Any],
    preset: str | None,
    earlier: Checkpoint | None,
) -> Iterator[Run]:
    started = time.perf_counter()
    table, settings = table_and_settings(reading, chosen, preset, earlier)
    place = place or folder.new_folder(reading.name)
    with (
        folder.claiming(place, resume=False),
        table_run(table, settings, place, earlier, started) as run,
    ):
        yield run


def table_and_settings(
    reading: Reading, chosen: dict[str, Any], preset: str | None, earlier: Checkpoint | None
) -> tuple[Table, Fitted]:
    table = reading.table(earlier.policy.metadata if earlier else None)
    settings = settings_for(table, chosen, preset, inherited(earlier))
    if earlier:
        check_same_network(earlier, settings)
    return table, settings
