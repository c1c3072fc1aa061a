"""Each Kafka request: what it needs its caller to be allowed, and the code that says which right is missing.

`scripts/test tests/security/test_requests.py --kafka` holds Apache Kafka to the same table.
"""

import uuid
from collections.abc import Callable
from dataclasses import dataclass

from differential.schemas import Message
from harness import batches
from harness.guarded import Acl

CODES = {"Topic": 29, "Group": 30, "Cluster": 31, "TransactionalId": 53}


@dataclass(frozen=True)
class Target:
    """A topic, a group, a transactional id and a user that all have this name."""

    name: str
    topic_id: uuid.UUID


@dataclass(frozen=True)
class Case:
    api: str
    fields: Callable[[Target, int], Message]
    # Each is OPERATION:TYPE, in the order in which they are checked. After a | come others that would do as well.
    needs: str = ""
    since: int = 0
    # The version from which the topic is named by its id.
    by_id: int = 99
    # The version from which the reply has a place for the code.
    coded: int = 0
    variant: str = ""

    @property
    def name(self) -> str:
        return self.api + self.variant

    def rights(self) -> list[list[tuple[str, str]]]:
        choices = [[right.partition(":") for right in need.split("|")] for need in self.needs.split()]
        return [[(operation, kind) for operation, _, kind in each] for each in choices]


def topics(it: Target, key: str = "name", **partition: object) -> Message:
    return {"topics": [{key: it.name, "partitions": [partition]}]}


def produce(it: Target, transactional: bool = False) -> Message:
    batch = (
        batches.build([b"intruder"], producer=(7, 0, 0), flags=0x10) if transactional else batches.build([b"intruder"])
    )
    topic = {"name": it.name, "topic_id": it.topic_id, "partition_data": [{"index": 0, "records": batch}]}
    return {
        "transactional_id": it.name if transactional else None,
        "acks": -1,
        "timeout_ms": 9000,
        "topic_data": [topic],
    }


def fetch(it: Target, _: int) -> Message:
    partitions = [{"partition": 0, "fetch_offset": 0, "partition_max_bytes": 9999}]
    return {"topics": [{"topic": it.name, "topic_id": it.topic_id, "partitions": partitions}]}


def join(it: Target, _: int) -> Message:
    protocols = [{"name": "range", "metadata": b""}]
    return {"group_id": it.name, "session_timeout_ms": 9000, "protocol_type": "any", "protocols": protocols}


def heartbeat(it: Target, _: int) -> Message:
    member = {"member_id": "intruder", "rebalance_timeout_ms": 9000, "topic_partitions": []}
    return {"group_id": it.name, "subscribed_topic_names": [it.name], **member}


def fetch_offsets(it: Target, version: int) -> Message:
    asked = {"group_id": it.name, "topics": [{"name": it.name, "partition_indexes": [0]}]}
    return {"groups": [asked]} if version >= 8 else asked


def find(kind: int) -> Callable[[Target, int], Message]:
    return lambda it, _: {"key": it.name, "coordinator_keys": [it.name], "key_type": kind}


def settings(name: str | None, **more: object) -> Callable[[Target, int], Message]:
    """Of the topic, or else of the node that has this name."""
    kind = 2 if name is None else 4
    return lambda it, _: {"resources": [{"resource_type": kind, "resource_name": name or it.name, **more}]}


def add_partitions(it: Target, _: int) -> Message:
    return {"v3_and_below_transactional_id": it.name, "v3_and_below_topics": [{"name": it.name, "partitions": [0]}]}


def markers(it: Target, _: int) -> Message:
    return {"markers": [{"producer_id": 7, "topics": [{"name": it.name, "partition_indexes": [0]}]}]}


def quota(it: Target, _: int) -> Message:
    entity = [{"entity_type": "user", "entity_name": it.name}]
    return {"entries": [{"entity": entity, "ops": [{"key": "producer_byte_rate", "value": 7.0}]}]}


def acl(it: Target) -> Acl:
    return Acl(it.name, "Read", "Topic", it.name)


def offset(it: Target) -> Message:
    return {"group_id": it.name, **topics(it, partition_index=0, committed_offset=7)}


WAIT = {"timeout_ms": 9000}
TOPIC_EDIT = {"configs": [{"name": "retention.ms", "value": "77777777"}]}
NODE_EDIT = {"configs": [{"name": "log.retention.ms", "value": "77777777"}]}
QUORUM = {"topics": [{"topic_name": "__cluster_metadata", "partitions": [{"partition_index": 0}]}]}
ANY_ACL = {"resource_type_filter": 1, "pattern_type_filter": 1, "operation": 1, "permission_type": 1}
ANY_ACL_FILTER: Message = ANY_ACL | dict.fromkeys(["resource_name_filter", "principal_filter", "host_filter"])
SYNC = {"protocol_type": "any", "protocol_name": "range"}

CASES = [
    Case("Produce", lambda it, _: produce(it), "Write:Topic", since=3, by_id=13),
    Case("Produce", lambda it, _: produce(it, True), "Write:TransactionalId Write:Topic", 3, by_id=13, variant="InTxn"),
    Case("Fetch", fetch, "Read:Topic", by_id=13),
    Case("ListOffsets", lambda it, _: {"replica_id": -1, **topics(it, timestamp=-1)}, "Describe:Topic"),
    Case("Metadata", lambda it, _: {"topics": [{"name": it.name}]}, "Describe:Topic"),
    Case(
        "Metadata",
        lambda it, _: {"topics": [{"name": None, "topic_id": it.topic_id}]},
        "Describe:Topic",
        since=12,
        by_id=12,
        variant="ById",
    ),
    Case("DescribeTopicPartitions", lambda it, _: {"topics": [{"name": it.name}]}, "Describe:Topic"),
    Case("OffsetForLeaderEpoch", lambda it, _: topics(it, "topic"), "Describe:Topic|ClusterAction:Cluster"),
    Case("DescribeProducers", lambda it, _: {"topics": [{"name": it.name, "partition_indexes": [0]}]}, "Read:Topic"),
    Case(
        "CreateTopics",
        lambda it, _: {"topics": [{"name": it.name, "num_partitions": 1, "replication_factor": 1}], **WAIT},
        "Create:Topic|Create:Cluster",
    ),
    Case(
        "CreatePartitions",
        lambda it, _: {"topics": [{"name": it.name, "count": 2, "assignments": None}], **WAIT},
        "Alter:Topic",
    ),
    Case("DeleteRecords", lambda it, _: topics(it, offset=-1) | WAIT, "Delete:Topic"),
    Case(
        "DeleteTopics",
        lambda it, _: {"topic_names": [it.name], "topics": [{"name": it.name}], **WAIT},
        "Delete:Topic|Delete:Cluster",
    ),
    Case(
        "DeleteTopics",
        lambda it, _: {"topics": [{"topic_id": it.topic_id}], **WAIT},
        "Delete:Topic|Delete:Cluster",
        since=6,
        by_id=6,
        variant="ById",
    ),
    Case("DescribeConfigs", settings(None, configuration_keys=None), "DescribeConfigs:Topic"),
    Case("DescribeConfigs", settings("1", configuration_keys=None), "DescribeConfigs:Cluster", variant="OfNode"),
    Case("AlterConfigs", settings(None, **TOPIC_EDIT), "AlterConfigs:Topic"),
    Case("AlterConfigs", settings("1", **NODE_EDIT), "AlterConfigs:Cluster", variant="OfNode"),
    Case("IncrementalAlterConfigs", settings(None, **TOPIC_EDIT), "AlterConfigs:Topic"),
    Case("IncrementalAlterConfigs", settings("1", **NODE_EDIT), "AlterConfigs:Cluster", variant="OfNode"),
    Case("FindCoordinator", find(0), "Describe:Group"),
    Case("FindCoordinator", find(1), "Describe:TransactionalId", since=1, variant="OfTxn"),
    Case("JoinGroup", join, "Read:Group"),
    Case("SyncGroup", lambda it, _: {"group_id": it.name, **SYNC}, "Read:Group"),
    Case("Heartbeat", lambda it, _: {"group_id": it.name}, "Read:Group"),
    Case("LeaveGroup", lambda it, _: {"group_id": it.name, "members": [{"member_id": "any"}]}, "Read:Group"),
    Case("ConsumerGroupHeartbeat", heartbeat, "Read:Group Describe:Topic"),
    Case("DescribeGroups", lambda it, _: {"groups": [it.name]}, "Describe:Group"),
    Case("ConsumerGroupDescribe", lambda it, _: {"group_ids": [it.name]}, "Describe:Group"),
    Case("DeleteGroups", lambda it, _: {"groups_names": [it.name]}, "Delete:Group"),
    Case("OffsetCommit", lambda it, _: offset(it), "Read:Group Read:Topic"),
    Case("OffsetFetch", fetch_offsets, "Describe:Group Describe:Topic"),
    Case("OffsetDelete", lambda it, _: {"group_id": it.name, **topics(it)}, "Delete:Group Read:Topic"),
    Case("InitProducerId", lambda *_: {"transactional_id": None}, "IdempotentWrite:Cluster|Write:Topic"),
    Case(
        "InitProducerId",
        lambda it, _: {"transactional_id": it.name, "transaction_timeout_ms": 9000},
        "Write:TransactionalId",
        variant="OfTxn",
    ),
    Case("AddPartitionsToTxn", add_partitions, "Write:TransactionalId Write:Topic"),
    Case(
        "AddOffsetsToTxn",
        lambda it, _: {"transactional_id": it.name, "group_id": it.name},
        "Write:TransactionalId Read:Group",
    ),
    Case(
        "TxnOffsetCommit",
        lambda it, _: {"transactional_id": it.name, **offset(it)},
        "Write:TransactionalId Read:Group Read:Topic",
    ),
    Case("EndTxn", lambda it, _: {"transactional_id": it.name}, "Write:TransactionalId"),
    Case("DescribeTransactions", lambda it, _: {"transactional_ids": [it.name]}, "Describe:TransactionalId"),
    Case("WriteTxnMarkers", markers, "Alter:Cluster|ClusterAction:Cluster"),
    Case("DescribeLogDirs", lambda *_: {"topics": None}, "Describe:Cluster", coded=3),
    Case("DescribeQuorum", lambda *_: QUORUM, "Describe:Cluster"),
    Case("UnregisterBroker", lambda *_: {"broker_id": 77}, "Alter:Cluster"),
    Case("ElectLeaders", lambda it, _: {"topic_partitions": [{"topic": it.name, "partitions": [0]}]}, "Alter:Cluster"),
    Case("AlterPartitionReassignments", lambda it, _: topics(it, replicas=[1]), "Alter:Cluster"),
    Case("ListPartitionReassignments", lambda *_: {}, "Describe:Cluster"),
    Case("DescribeAcls", lambda *_: ANY_ACL_FILTER, "Describe:Cluster"),
    Case("CreateAcls", lambda it, _: {"creations": [acl(it).creation()]}, "Alter:Cluster"),
    Case("DeleteAcls", lambda it, _: {"filters": [acl(it).filter()]}, "Alter:Cluster"),
    Case("DescribeClientQuotas", lambda *_: {}, "DescribeConfigs:Cluster"),
    Case("AlterClientQuotas", quota, "AlterConfigs:Cluster"),
    Case("DescribeUserScramCredentials", lambda *_: {"users": []}, "Describe:Cluster"),
    Case(
        "AlterUserScramCredentials", lambda it, _: {"deletions": [{"name": it.name, "mechanism": 1}]}, "Alter:Cluster"
    ),
    # These need no right, and list only what the caller may see.
    Case("Metadata", lambda _, version: {"topics": None if version else []}, variant="OfAll"),
    Case("DescribeTopicPartitions", lambda *_: {}, variant="OfAll"),
    Case("ListGroups", lambda *_: {}),
    Case("ListTransactions", lambda *_: {}),
    Case("DescribeCluster", lambda *_: {}),
    Case("ApiVersions", lambda *_: {"client_software_name": "suite", "client_software_version": "1"}),
]
# They come before any right, and test_login.py has them.
LOGIN = {"SaslHandshake", "SaslAuthenticate"}
