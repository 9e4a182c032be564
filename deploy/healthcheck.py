"""The image's health check: ask /ready wherever the container's own processes listen.

Flags, variables and gunicorn's settings can each move the address, so it is read from /proc.
"""

import http.client
import ipaddress
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

LISTENING = "0A"


def own_sockets() -> Iterator[str]:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError):
                    yield str(descriptor.readlink())


def addresses() -> Iterator[tuple[str, int]]:
    ours = set(own_sockets())
    for table in Path("/proc/net").glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            fields = line.split()
            if fields[3] == LISTENING and f"socket:[{fields[9]}]" in ours:
                host, port = fields[1].split(":")
                yield reachable(host), int(port, 16)


def reachable(digits: str) -> str:
    """The kernel prints an address as 32-bit words in the machine's byte order."""
    words = [int(digits[i : i + 8], 16) for i in range(0, len(digits), 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    if address.is_unspecified:
        return "127.0.0.1" if address.version == 4 else "::1"
    return str(address)


def is_ready(host: str, port: int) -> bool:
    with suppress(OSError, http.client.HTTPException):
        connection = http.client.HTTPConnection(host, port, timeout=2)
        connection.request("GET", "/ready")
        return connection.getresponse().status == 200
    return host == "::1" and is_ready("127.0.0.1", port)  # Docker may give loopback no IPv6


if __name__ == "__main__":
    sys.exit(not any(is_ready(*address) for address in addresses()))
