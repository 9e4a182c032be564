"""What a connection needs of a protocol: bytes in, calls out, and each reply as bytes."""

from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass

from poise.errors import RequestError
from poise.service.answering import Route, refusal
from poise.service.messages import Fields, Reply, Request

# A request with a larger body is answered in a thread, as it takes long to parse.
QUICK_BYTES = 1 << 18
SIP_BYTES = 1024  # to parse at once; few, as they may be many tiny calls
FIELD_BYTES = 160  # roughly, for a header's objects
_CALL_BYTES = 512  # and for a call's


@dataclass(slots=True)
class Call:
    """A request that has arrived whole."""

    route: Route | None  # None, where Flask must find it
    request: Request
    path: str = ""
    head_bytes: int = 0
    is_last: bool = False  # the connection ends with its reply

    @classmethod
    def refused(cls, error: RequestError, headers: Fields) -> "Call":
        return cls(refusal(error), Request("GET", headers, b"", {}), is_last=True)

    @property
    def size(self) -> int:
        return _CALL_BYTES + self.head_bytes + len(self.request.body)


class Wire(ABC):
    def __init__(self) -> None:
        # In order: calls, bytes to send as they are, and the wire that takes over from this one.
        self.arrived: deque[Call | bytes | Wire] = deque()
        self.appetite = SIP_BYTES  # the most to feed it next
        self.is_within_call = False
        self.may_carry_probes = False

    @property
    def size(self) -> int:
        """The memory that it holds for its client."""
        size = self.partial_size
        for item in self.arrived:
            size += len(item) if isinstance(item, bytes) else item.size
        return size

    @property
    @abstractmethod
    def partial_size(self) -> int: ...

    @abstractmethod
    def feed(self, data: bytes) -> None: ...

    @abstractmethod
    def encode(self, call: Call, reply: Reply) -> bytes: ...

    @abstractmethod
    def farewell(self, error: RequestError | None) -> bytes:
        """The last bytes, where the service ends the connection with no call to answer."""

    def close(self) -> None:
        """Let go of its memory now, and not when the collector next looks for cycles."""
        self.arrived.clear()

    def nudge(self) -> bytes:
        """What to send to an idle client, to learn whether it is still there."""
        return b""


class Ended(Wire):
    """Drops what else arrives: closing on unread bytes would destroy the last replies."""

    def __init__(self) -> None:
        super().__init__()
        self.appetite = QUICK_BYTES

    @property
    def partial_size(self) -> int:
        return 0

    def feed(self, data: bytes) -> None:
        pass

    def encode(self, call: Call, reply: Reply) -> bytes:
        return b""

    def farewell(self, error: RequestError | None) -> bytes:
        return b""
