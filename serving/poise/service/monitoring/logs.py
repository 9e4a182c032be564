"""The service's log: one JSON object to a line, on stderr."""

import logging

from pythonjsonlogger.orjson import OrjsonFormatter

_FIELDS = {"levelname": "level", "process": "pid", "message": "message"}


def write_json(name: str, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(OrjsonFormatter([*_FIELDS], rename_fields=_FIELDS, timestamp="time"))
    logger = logging.getLogger(name)
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(level)
