"""How much one request may ask. With these, no request takes more than a bounded memory."""

from typing import Any

import numpy as np

from poise.errors import RequestError
from poise.service.messages import TENSOR_HEADER, Body, Fields, Request, parse_json, tokens
from poise.service.options import Options
from poise.service.policies.served import Served

_SMALL_JSON_BYTES = 1 << 17
_MANY_CONTAINERS = 200_000
_SPARE_CONTAINERS = 100  # for what surrounds the states


class Limits:
    def __init__(self, options: Options) -> None:
        self._options = options

    def body_bytes(self, headers: Fields) -> int:
        options = self._options
        return options.max_tensor_bytes if TENSOR_HEADER in headers else options.max_json_bytes

    def batch_size(self, served: Served) -> int:
        """A reply has a Q-value for each action of each state, so a wide policy takes fewer."""
        by_width = self._options.max_q_values // max(1, len(served.policy.metadata.actions))
        return max(1, min(self._options.max_batch, by_width))

    def check_batch(self, served: Served, size: int) -> None:
        limit = self.batch_size(served)
        if size > limit:
            raise RequestError(f"the batch is over the limit of {limit:,} states", "too_large")

    def read_json(self, served: Served, body: Body, request: Request) -> Any:
        if len(body) > self._options.max_json_bytes:
            raise too_large(self._options.max_json_bytes)
        coding = request.headers.get("content-encoding")
        if coding and tokens(coding) - {"identity"}:
            raise RequestError("send the body without compression", "unsupported_encoding")
        if len(body) > _SMALL_JSON_BYTES:
            self._check_containers(served, body)
        return parse_json(body)

    def _check_containers(self, served: Served, body: Body) -> None:
        """A body of tiny lists takes many times its size to parse, so count them first."""
        count = _containers(body) - _SPARE_CONTAINERS
        for_each_state = _containers(served.example) + 1  # and for its mask
        self.check_batch(served, count // for_each_state)
        most_states = len(body) // (2 * served.policy.space.size)  # a digit and a comma
        if count > max(_MANY_CONTAINERS, most_states * for_each_state):
            shape = list(served.policy.space.input_shape)
            problem = f"the body has too many lists and objects for states of shape {shape}"
            raise RequestError(problem, "bad_state")


def too_large(limit: int) -> RequestError:
    return RequestError(f"the body is over the limit of {limit:,} bytes", "too_large")


def _containers(json: Body) -> int:
    """`[` and `{` differ in one bit, and NumPy counts far quicker than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(json, np.uint8) | 0x20 == ord("{")))
