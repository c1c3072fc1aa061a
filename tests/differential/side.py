"""One of the two brokers: requests to it, and waiting until it has finished what it does in the background."""

import struct
from contextlib import suppress
from typing import Any

from differential.schemas import Message, Schemas
from harness.waiting import wait_until
from harness.wire import Connection, Error, frame

CLOSED: Message = {"closed": True}
TOPIC, BROKER = 2, 4
# Kafka gives a new cluster this live setting, and never lets it go.
MIN_ISR: Message = {"name": "min.insync.replicas", "value": "1"}

_FENCE = "fence"
_TRY_AGAIN = {
    Error.COORDINATOR_LOAD_IN_PROGRESS,
    Error.COORDINATOR_NOT_AVAILABLE,
    Error.NOT_COORDINATOR,
    Error.CONCURRENT_TRANSACTIONS,
}


def error_codes(value: Any) -> set[int]:
    """Every error in a reply, at any depth."""
    if isinstance(value, dict):
        own = {code for name, code in value.items() if name.endswith("error_code") and code}
        return own | error_codes(list(value.values()))
    return set().union(*map(error_codes, value)) if isinstance(value, list) else set()


class Side:
    def __init__(self, address: str, schemas: Schemas) -> None:
        self.address = address
        self.schemas = schemas
        self._connection: Connection | None = None
        self._fences = 0

    def close(self) -> None:
        if self._connection:
            self._connection.socket.close()
        self._connection = None

    def send(self, api: str, version: int, fields: Message, cut: int = 0) -> None:
        """Leaves out the last `cut` bytes."""
        layout = self.schemas.request(api, version)
        request = struct.pack(">hhih", layout.key, version, 7, 5) + b"suite" + b"\0" * layout.flexible
        request += layout.encode(fields)
        self._connection = self._connection or Connection(self.address)
        with suppress(ConnectionError):
            self._connection.socket.sendall(frame(request[: len(request) - cut]))

    def receive(self, api: str, version: int) -> Message:
        assert self._connection
        try:
            reply = self._connection.receive_frame()
        except ConnectionError:
            self.close()
            return CLOSED
        layout = self.schemas.response(api, version)
        header = struct.pack(">i", 7) + b"\0" * (layout.flexible and api != "ApiVersions")
        assert reply.startswith(header), f"{api} v{version} was answered with the header {reply[:5]!r}"
        return layout.decode(reply[len(header) :])

    def call(self, api: str, version: int, fields: Message, cut: int = 0) -> Message:
        """Repeats the request for as long as the answer is "not yet"."""

        def answered() -> list[Message]:
            self.send(api, version, fields, cut)
            if api == "Produce" and not fields.get("acks"):
                self.send("ApiVersions", 0, {})
                return [CLOSED if self.receive("ApiVersions", 0) is CLOSED else {}]
            reply = self.receive(api, version)
            return [] if error_codes(reply) & _TRY_AGAIN else [reply]

        return wait_until(f"{self.address} to answer {api} v{version} {fields}", answered)[0]

    def prepare(self) -> None:
        """Has the coordinators' topics created and loaded."""
        topics = [{"name": _FENCE, "num_partitions": 1, "replication_factor": 1}]
        self.call("CreateTopics", 7, {"topics": topics, "timeout_ms": 90_000})
        for kind in (0, 1):
            self.call("FindCoordinator", 3, {"key": _FENCE, "key_type": kind})
        self.reset_node_settings()
        self.call("ListGroups", 0, {})
        self.call("ListTransactions", 0, {})
        self.call("InitProducerId", 0, {"transactional_id": None})

    def reset_node_settings(self) -> None:
        nodes: list[Message] = [{"resource_name": "", "configs": [MIN_ISR]}, {"resource_name": "1"}]
        reply = self.call("AlterConfigs", 2, {"resources": [node | {"resource_type": BROKER} for node in nodes]})
        assert not error_codes(reply), reply
        self.settle_metadata()

    def settle_metadata(self) -> None:
        """Kafka answers a change before its broker has applied it, and shows a change before it has acted on it.

        It takes changes in order, so once it shows the second of two more, it has acted on all before the first.
        """
        for _ in range(2):
            self._pass_fence()

    def _pass_fence(self) -> None:
        self._fences += 1
        fence, value = {"resource_type": TOPIC, "resource_name": _FENCE}, str(self._fences)
        change = fence | {"configs": [{"name": "retention.bytes", "value": value}]}
        assert not error_codes(self.call("IncrementalAlterConfigs", 1, {"resources": [change]}))

        def shown() -> bool:
            reply = self.call(
                "DescribeConfigs", 4, {"resources": [fence | {"configuration_keys": ["retention.bytes"]}]}
            )
            return [config["value"] for config in reply["results"][0]["configs"]] == [value]

        wait_until(f"{self.address} to show a changed setting", shown)

    def settle_transaction(self, name: str) -> None:
        """EndTxn is answered before the markers are written."""

        def finished() -> bool:
            [state] = self.call("DescribeTransactions", 0, {"transactional_ids": [name]})["transaction_states"]
            return not state["transaction_state"].startswith("Prepare")

        wait_until(f"{self.address} to finish the transaction of {name}", finished)

    def wait_for_topic(self, name: str) -> None:
        wanted = {"topics": [{"name": name}], "allow_auto_topic_creation": False}
        wait_until(f"{self.address} to create {name}", lambda: not error_codes(self.call("Metadata", 12, wanted)))
        self.settle_metadata()
