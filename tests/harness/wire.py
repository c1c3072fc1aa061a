"""Single Kafka requests over a plain socket, for what a client library would hide, retry or never send.

Messages are encoded by kafka-python from Kafka's own schemas. Fields have those schemas' names, in snake case.
"""

import socket
import struct
from collections import deque
from enum import IntEnum
from typing import Any, Self

from kafka.protocol import admin, consumer, metadata, producer, sasl

from harness.ports import split_address
from harness.waiting import DEADLINE_SECONDS


class Error(IntEnum):
    NONE = 0
    OFFSET_OUT_OF_RANGE = 1
    CORRUPT_MESSAGE = 2
    UNKNOWN_TOPIC_OR_PARTITION = 3
    LEADER_NOT_AVAILABLE = 5
    NOT_LEADER_OR_FOLLOWER = 6
    REQUEST_TIMED_OUT = 7
    MESSAGE_TOO_LARGE = 10
    COORDINATOR_LOAD_IN_PROGRESS = 14
    COORDINATOR_NOT_AVAILABLE = 15
    NOT_COORDINATOR = 16
    INVALID_TOPIC_EXCEPTION = 17
    NOT_ENOUGH_REPLICAS = 19
    NOT_ENOUGH_REPLICAS_AFTER_APPEND = 20
    INVALID_REQUIRED_ACKS = 21
    ILLEGAL_GENERATION = 22
    INCONSISTENT_GROUP_PROTOCOL = 23
    UNKNOWN_MEMBER_ID = 25
    REBALANCE_IN_PROGRESS = 27
    INVALID_TIMESTAMP = 32
    UNSUPPORTED_VERSION = 35
    TOPIC_ALREADY_EXISTS = 36
    INVALID_PARTITIONS = 37
    INVALID_REPLICATION_FACTOR = 38
    INVALID_CONFIG = 40
    INVALID_REQUEST = 42
    POLICY_VIOLATION = 44
    OUT_OF_ORDER_SEQUENCE_NUMBER = 45
    INVALID_PRODUCER_EPOCH = 47
    INVALID_TXN_STATE = 48
    INVALID_TRANSACTION_TIMEOUT = 50
    CONCURRENT_TRANSACTIONS = 51
    KAFKA_STORAGE_ERROR = 56
    GROUP_ID_NOT_FOUND = 69
    FETCH_SESSION_ID_NOT_FOUND = 70
    FENCED_LEADER_EPOCH = 74
    UNKNOWN_LEADER_EPOCH = 75
    MEMBER_ID_REQUIRED = 79
    INVALID_RECORD = 87
    UNSTABLE_OFFSET_COMMIT = 88
    PRODUCER_FENCED = 90
    UNKNOWN_TOPIC_ID = 100
    INCONSISTENT_TOPIC_ID = 103


MESSAGES: dict[str, Any] = {
    name: getattr(module, name)
    for module in (admin, consumer, metadata, producer, sasl)
    for name in module.__all__
    if not name.startswith("SaslBytes")
}


def _build(kind: Any, fields: dict[str, Any]) -> Any:
    """A message or one of its structures, with nested dictionaries made into structures too."""
    values = {}
    for name, value in fields.items():
        nested = isinstance(value, list) and value and isinstance(value[0], dict)
        values[name] = [_build(kind.fields[name].data_class, item) for item in value] if nested else value
    return kind(**values)


def frame(payload: bytes) -> bytes:
    return struct.pack(">i", len(payload)) + payload


def request_header(api: str, version: int, correlation_id: int = 1) -> bytes:
    kind = MESSAGES[f"{api}Request"]
    tags = b"\0" if kind.flexible_version_q(version) else b""
    return struct.pack(">hhih", kind.API_KEY, version, correlation_id, 5) + b"suite" + tags


def request_body(api: str, version: int, /, **fields: Any) -> bytes:
    return bytes(_build(MESSAGES[f"{api}Request"], fields).encode(version=version))


class Connection:
    def __init__(self, address: str, seconds: float = DEADLINE_SECONDS) -> None:
        self.address = address
        self.socket = socket.create_connection(split_address(address), seconds)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sent = 0
        self._unanswered: deque[tuple[str, int, int]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def call(self, api: str, version: int, /, **fields: Any) -> Any:
        self.send(api, version, **fields)
        return self.receive()

    def send(self, api: str, version: int, /, **fields: Any) -> None:
        self._sent += 1
        if fields.get("acks") != 0:
            self._unanswered.append((api, version, self._sent))
        self.socket.sendall(frame(request_header(api, version, self._sent) + request_body(api, version, **fields)))

    def receive(self) -> Any:
        """The reply to the oldest unanswered request, which must be the next to arrive."""
        api, version, correlation_id = self._unanswered.popleft()
        reply = MESSAGES[f"{api}Response"].decode(self.receive_frame(), version=version, header=True)
        assert reply.header.correlation_id == correlation_id, f"wanted reply {correlation_id}, got {reply.header}"
        return reply

    def receive_frame(self) -> bytes:
        [size] = struct.unpack(">i", self._read(4))
        return self._read(size)

    def closes_unanswered(self) -> bool:
        """Waits for the broker's next move: true if it closes the connection, false if it sends something."""
        try:
            return self.socket.recv(1) == b""
        except ConnectionError:
            return True

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (chunk := self.socket.recv(size - len(data))):
                raise ConnectionError(f"{self.address} closed the connection")
            data += chunk
        return bytes(data)
