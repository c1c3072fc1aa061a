"""Group and transaction requests, sent to their coordinator and repeated only for the errors that ask for it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from harness import batches
from harness.partitions import Partition
from harness.waiting import wait_until
from harness.wire import Connection, Error

GROUP, TRANSACTION = 0, 1
_TRY_AGAIN = {
    Error.COORDINATOR_LOAD_IN_PROGRESS,
    Error.COORDINATOR_NOT_AVAILABLE,
    Error.NOT_COORDINATOR,
    Error.CONCURRENT_TRANSACTIONS,
}


def find(address: str, key: str, kind: int = GROUP) -> Any:
    def found() -> list[Any]:
        with Connection(address) as connection:
            reply = connection.call("FindCoordinator", 3, key=key, key_type=kind)
        return [] if reply.error_code else [reply]

    return wait_until(f"a coordinator of {key}", found)[0]


def ask(address: str, key: str, kind: int, request: Callable[[Connection], Any]) -> Any:
    """Runs `request`, each time on a new connection, until its result's error code is final."""

    def answered() -> list[Any]:
        coordinator = find(address, key, kind)
        with Connection(f"{coordinator.host}:{coordinator.port}") as connection:
            reply = request(connection)
        code = reply.partition_error_code if "partition_error_code" in reply.fields else reply.error_code
        return [] if code in _TRY_AGAIN else [reply]

    return wait_until(f"the coordinator of {key} to answer", answered)[0]


@dataclass
class Group:
    address: str
    name: str

    def call(self, api: str, version: int, /, **fields: Any) -> Any:
        return self._ask(lambda connection: connection.call(api, version, group_id=self.name, **fields))

    def join(self, member_id: str = "", protocol_type: str = "workers", session_ms: int = 60_000) -> Any:
        protocols = [{"name": "only", "metadata": b"\xff opaque"}]
        timeouts = {"session_timeout_ms": session_ms, "rebalance_timeout_ms": 90_000}
        reply = self.call(
            "JoinGroup", 7, member_id=member_id, protocol_type=protocol_type, protocols=protocols, **timeouts
        )
        if reply.error_code == Error.MEMBER_ID_REQUIRED:
            return self.join(reply.member_id, protocol_type, session_ms)
        return reply

    def sync(self, joined: Any, assignment: bytes = b"") -> Any:
        member = {"member_id": joined.member_id}
        assignments = [member | {"assignment": assignment}]
        return self.call("SyncGroup", 3, generation_id=joined.generation_id, assignments=assignments, **member)

    def commit(self, topic: str, offset: int, metadata: str = "", leader_epoch: int = -1, **member: Any) -> int:
        partition = {"partition_index": 0, "committed_offset": offset, "committed_metadata": metadata}
        topics = [{"name": topic, "partitions": [partition | {"committed_leader_epoch": leader_epoch}]}]

        def request(connection: Connection) -> Any:
            reply = connection.call("OffsetCommit", 8, group_id=self.name, topics=topics, **member)
            return reply.topics[0].partitions[0]

        return int(self._ask(request).error_code)

    def committed(self, topic: str, require_stable: bool = False) -> Any:
        topics = [{"name": topic, "partition_indexes": [0]}]
        return self.call("OffsetFetch", 7, topics=topics, require_stable=require_stable).topics[0].partitions[0]

    def _ask(self, request: Callable[[Connection], Any]) -> Any:
        return ask(self.address, self.name, GROUP, request)


@dataclass
class Transactions:
    """One transactional id, speaking the first form of the protocol, in which partitions are added by hand."""

    address: str
    name: str
    producer_id: int = -1
    epoch: int = -1
    _sequences: dict[tuple[str, int], int] = field(default_factory=dict)

    def init(self, timeout_ms: int = 600_000) -> Any:
        fields = {"transactional_id": self.name, "transaction_timeout_ms": timeout_ms}
        reply = self._ask(lambda connection: connection.call("InitProducerId", 4, **fields))
        self.producer_id, self.epoch, self._sequences = reply.producer_id, reply.producer_epoch, {}
        return reply

    def add(self, partition: Partition) -> int:
        wanted = self._identity() | {"topics": [{"name": partition.topic, "partitions": [partition.index]}]}
        fields = {f"v3_and_below_{name}": value for name, value in wanted.items()}

        def request(connection: Connection) -> Any:
            reply = connection.call("AddPartitionsToTxn", 3, **fields)
            return reply.results_by_topic_v3_and_below[0].results_by_partition[0]

        return int(self._ask(request).partition_error_code)

    def batch(self, partition: Partition, *items: bytes | batches.Record) -> bytes:
        sequence = self._sequences.get((partition.topic, partition.index), 0)
        self._sequences[partition.topic, partition.index] = sequence + len(items)
        return batches.build(items, producer=(self.producer_id, self.epoch, sequence), flags=batches.TRANSACTIONAL)

    def write(self, partition: Partition, *items: bytes | batches.Record) -> int:
        assert self.add(partition) == Error.NONE
        return partition.append(self.batch(partition, *items), transactional_id=self.name)

    def commit_offset(self, group: Group, topic: str, offset: int, **member: Any) -> int:
        fields = self._identity() | {"group_id": group.name}
        added = self._ask(lambda connection: connection.call("AddOffsetsToTxn", 3, **fields))
        assert added.error_code == Error.NONE, added
        topics = [{"name": topic, "partitions": [{"partition_index": 0, "committed_offset": offset}]}]

        def request(connection: Connection) -> Any:
            return connection.call("TxnOffsetCommit", 3, topics=topics, **fields, **member).topics[0].partitions[0]

        return int(ask(self.address, group.name, GROUP, request).error_code)

    def end(self, commit: bool) -> int:
        reply = self._ask(lambda connection: connection.call("EndTxn", 3, committed=commit, **self._identity()))
        return int(reply.error_code)

    def _identity(self) -> dict[str, Any]:
        return {"transactional_id": self.name, "producer_id": self.producer_id, "producer_epoch": self.epoch}

    def _ask(self, request: Callable[[Connection], Any]) -> Any:
        return ask(self.address, self.name, TRANSACTION, request)
