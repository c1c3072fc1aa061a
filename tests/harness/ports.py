"""Free loopback ports that stay free while their server is down.

They lie below the kernel's ephemeral range, so no outgoing connection can take one, and a UDP socket of the same number
keeps concurrent test runs away.
"""

import random
import socket
from contextlib import ExitStack


def reserve_address(held: ExitStack, host: str = "127.0.0.1") -> str:
    """HOST:PORT, reserved until `held` closes."""
    for port in random.SystemRandom().sample(range(20_000, 32_000), 200):
        marker = socket.socket(type=socket.SOCK_DGRAM)
        try:
            marker.bind((host, port))
            socket.create_server((host, port)).close()
        except OSError:
            marker.close()
            continue
        held.enter_context(marker)
        return f"{host}:{port}"
    raise RuntimeError(f"no free port on {host}")


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host, int(port)
