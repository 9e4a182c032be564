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
_STEP_BYTES = len('{"state":,"action":0}')
_NUMBER_BYTES = 2  # at least: a digit and a comma


class Limits:
    def __init__(self, options: Options) -> None:
        self._options = options

    def body_bytes(self, headers: Fields) -> int:
        options = self._options
        return options.max_tensor_bytes if TENSOR_HEADER in headers else options.max_json_bytes

    def batch_size(self, served: Served) -> int:
        """A wide policy takes fewer. So does one whose windows could not all come as JSON."""
        options = self._options
        policy = served.policy
        most = min(options.max_batch, options.max_q_values // policy.output_size)
        if policy.window:
            most = min(most, options.max_json_bytes // (_NUMBER_BYTES * policy.window.size))
        return max(1, most)

    def check_batch(self, served: Served, size: int) -> None:
        limit = self.batch_size(served)
        if size > limit:
            raise RequestError(f"the batch is over the limit of {limit:,} states", "too_large")

    def read_json(self, served: Served, body: Body, request: Request) -> Any:
        self._check_readable(body, request)
        if len(body) > _SMALL_JSON_BYTES:
            self._check_containers(served, body)
        return parse_json(body)

    def read_outcomes(self, request: Request) -> Any:
        most = self._options.max_batch
        body = request.body
        self._check_readable(body, request)
        if len(body) <= _SMALL_JSON_BYTES or _containers(body) <= max(_MANY_CONTAINERS, most + 1):
            outcomes = parse_json(body)
            if type(outcomes) is not list or len(outcomes) <= most:
                return outcomes
        raise RequestError(f"the list is over the limit of {most:,} outcomes", "too_large")

    def _check_readable(self, body: Body, request: Request) -> None:
        if len(body) > self._options.max_json_bytes:
            raise too_large(self._options.max_json_bytes)
        coding = request.headers.get("content-encoding")
        if coding and tokens(coding) - {"identity"}:
            raise RequestError("send the body without compression", "unsupported_encoding")

    def _check_containers(self, served: Served, body: Body) -> None:
        """A body of tiny lists takes many times its size to parse, so count them first."""
        count = _containers(body) - _SPARE_CONTAINERS
        policy = served.policy
        per_state = policy.space.containers + 1  # and for its mask
        per_state += policy.form.space.containers  # and for a default action
        state_bytes = _NUMBER_BYTES * policy.space.size
        most = min(len(body) // state_bytes, self.batch_size(served)) * per_state
        if policy.window:
            per_step = per_state + policy.form.space.containers
            most += len(body) // (state_bytes + _STEP_BYTES) * (per_step + 1)
            per_state += policy.window.history * per_step + 1
        if not policy.space.root.has_text:  # whose brackets are counted too
            self.check_batch(served, count // per_state)
        if count > max(_MANY_CONTAINERS, most):
            shape = list(policy.space.input_shape)
            problem = f"the body has too many lists and objects for states of shape {shape}"
            raise RequestError(problem, "bad_state")


def too_large(limit: int) -> RequestError:
    return RequestError(f"the body is over the limit of {limit:,} bytes", "too_large")


def _containers(json: Body) -> int:
    """`[` and `{` differ in one bit, and NumPy counts far quicker than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(json, np.uint8) | 0x20 == ord("{")))
