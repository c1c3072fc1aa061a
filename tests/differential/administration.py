"""Episodes about topics, settings and the cluster, and the sweep of every advertised version."""

from collections.abc import Callable

from differential.episode import Episode
from differential.logs import STRANGER, Batch, Log
from differential.schemas import NO_ID, Message
from differential.side import BROKER, MIN_ISR, TOPIC

WAIT = {"timeout_ms": 90_000}

VALUES: dict[str, list[str | None]] = {
    "cleanup.policy": ["compact", "delete", "delete,compact", "compact, delete", "", "Compact", "shred"],
    "compression.type": ["zstd", "producer", "uncompressed", "none", "GZIP", ""],
    "compression.gzip.level": ["1", "-1", "0", "10"],
    "compression.lz4.level": ["17", "18"],
    "compression.zstd.level": ["22", "23"],
    "delete.retention.ms": ["0", "-1"],
    "file.delete.delay.ms": ["0", "-1"],
    "flush.messages": ["1", "0"],
    "flush.ms": ["0", "-1"],
    "index.interval.bytes": ["0", "-1"],
    "leader.replication.throttled.replicas": ["*", "0:1,1:1", "", "first"],
    "max.compaction.lag.ms": ["1000", "0"],
    "max.message.bytes": ["0", "-1", "2147483648", "+5"],
    "message.timestamp.after.max.ms": ["0", "-1"],
    "message.timestamp.before.max.ms": ["0", "-1"],
    "message.timestamp.type": ["LogAppendTime", "CreateTime", "createtime"],
    "min.cleanable.dirty.ratio": ["0.25", "1", "1.5", "half"],
    "min.compaction.lag.ms": ["10", "5000", "-1"],
    "min.insync.replicas": ["1", "3", "0", ""],
    "preallocate": ["false", "no"],
    "retention.bytes": ["-1", "-5", "1000000", "1e6"],
    "retention.ms": ["-1", "-2", " 86400000 ", "", None],
    "segment.bytes": ["1048576", "13"],
    "segment.index.bytes": ["1024", "3"],
    "segment.jitter.ms": ["5", "-1"],
    "segment.ms": ["60000", "0"],
    "unclean.leader.election.enable": ["TRUE", "false", "1"],
    "retention.millis": ["1"],
}
NODE_VALUES: dict[str, list[str | None]] = {
    "message.max.bytes": ["2000", "-1", "many"],
    "compression.type": ["gzip", "zip"],
    "log.message.timestamp.type": ["LogAppendTime", "Now"],
    "log.cleanup.policy": ["compact", "shred"],
    "log.retention.ms": ["864000000", "soon"],
    "node.id": ["7"],
    "auto.create.topics.enable": ["false"],
}


def _configs(episode: Episode, values: dict[str, list[str | None]]) -> list[Message]:
    return [{"name": name, "value": episode.pick(*values[name])} for name in episode.some(list(values), 2)]


def every_version(episode: Episode) -> None:
    """Each advertised version of each request with nothing filled in, and then without its last byte."""
    views: dict[str, Callable[[Message], Message]] = {
        "Metadata": episode.only_ours("topics", "name"),
        "DescribeTopicPartitions": episode.only_ours("topics", "name"),
        "ListGroups": episode.only_ours("groups", "group_id"),
        "ListTransactions": episode.only_ours("transaction_states", "transactional_id"),
        "ApiVersions": lambda reply: {"error_code": reply["error_code"]},
    }
    for api, versions in episode.versions.items():
        for version in versions:
            episode.call(api, version, views.get(api))
            episode.compare(api, version, {"cut": 1}, *episode.ask(api, version, 1))


class Topics:
    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        self.names = [f"{episode.name}-{suffix}" for suffix in ("a", "b", "c.d", "c_d")]
        self.ids = [STRANGER]

    def name(self) -> str:
        return self.episode.mostly(self.episode.pick(*self.names), "", ".", "with space", "é", "x" * 250)

    def several(self, item: Callable[[], Message]) -> list[Message]:
        return [item() for _ in range(self.episode.mostly(1, 2, 3, odds=0.25))]

    def replicas(self) -> list[int]:
        return self.episode.mostly([1], [], [2], [1, 1], [1, 2], [-1], odds=0.3)

    def partitions(self) -> list[int]:
        return self.episode.some([0, 1, 9, -1], 2)

    def create(self) -> None:
        episode = self.episode

        def topic() -> Message:
            counts = {"num_partitions": episode.mostly(2, -1, 0, -2), "replication_factor": episode.mostly(1, -1, 0, 2)}
            indexes = episode.mostly([0, 1], [1], [0, 2])
            by_hand: Message = {
                "assignments": [{"partition_index": at, "broker_ids": self.replicas()} for at in indexes]
            }
            by_hand |= {"num_partitions": episode.mostly(-1, 2), "replication_factor": episode.mostly(-1, 1)}
            configs = episode.mostly([], _configs(episode, VALUES), odds=0.2)
            return {"name": self.name(), "configs": configs} | episode.mostly(counts, by_hand, odds=0.3)

        # Kafka does not look for a collision of '.' and '_' within one request.
        topics = self.several(topic)
        topics = topics[:1] if set(self.names[2:]) <= {each["name"] for each in topics} else topics
        episode.call("CreateTopics", topics=topics, validate_only=episode.mostly(False, True), **WAIT)
        for each in episode.call("Metadata", 12, episode.only_ours("topics", "name"), topics=None)["topics"]:
            if each["name"] in self.names and each["topic_id"] not in self.ids:
                self.ids.append(each["topic_id"])

    def delete(self) -> None:
        def topic() -> Message:
            name, topic_id = self.name(), self.episode.pick(*self.ids[-3:])
            usual = self.episode.pick((name, NO_ID), (None, topic_id))
            return dict(
                zip(("name", "topic_id"), self.episode.mostly(usual, (None, NO_ID), (name, topic_id)), strict=True)
            )

        topics = self.several(topic)
        names = [each["name"] or self.name() for each in topics]
        self.episode.call("DeleteTopics", topics=topics[:1], topic_names=names, **WAIT)

    def grow(self) -> None:
        def topic() -> Message:
            by_hand = [{"broker_ids": self.replicas()} for _ in range(self.episode.pick(0, 1, 1, 2))]
            count = self.episode.pick(-1, 0, 2, 3, 3, 4)
            return {"name": self.name(), "count": count, "assignments": self.episode.pick(None, by_hand)}

        validate_only = self.episode.mostly(False, True)
        self.episode.call("CreatePartitions", topics=self.several(topic), validate_only=validate_only, **WAIT)

    def metadata(self) -> None:
        episode, version = self.episode, self.episode.version("Metadata", 4)
        by_id = [{"name": None, "topic_id": episode.pick(*self.ids)}]
        topics = episode.mostly(self.several(lambda: {"name": self.name()}), by_id, odds=0.3 * (version >= 12))
        asked = {f"include_{each}_authorized_operations": episode.pick(True, False) for each in ("topic", "cluster")}
        episode.call("Metadata", version, topics=topics, allow_auto_topic_creation=False, **asked)

    def describe(self) -> None:
        topics = self.several(lambda: {"name": self.name() or "."})
        cursor = {"topic_name": self.episode.mostly(topics[0]["name"], self.name())}
        start = self.episode.pick(None, cursor | {"partition_index": self.episode.pick(0, 1, 9, -1)})
        limit = self.episode.pick(2000, 1, 2, 3, 0)
        self.episode.call("DescribeTopicPartitions", topics=topics, response_partition_limit=limit, cursor=start)

    def elect(self) -> None:
        topics = [{"topic": self.name(), "partitions": self.partitions()}]
        self.episode.call("ElectLeaders", election_type=self.episode.pick(0, 1), topic_partitions=topics, **WAIT)

    def reassign(self) -> None:
        name, indexes = self.name(), self.partitions()
        moves = [{"partition_index": at, "replicas": self.episode.mostly(self.replicas(), None)} for at in indexes]
        self.episode.call("AlterPartitionReassignments", topics=[{"name": name, "partitions": moves}], **WAIT)
        topics = self.episode.pick(None, [{"name": name, "partition_indexes": indexes}])
        self.episode.call("ListPartitionReassignments", topics=topics, **WAIT)

    def log_dirs(self) -> None:
        self.episode.call("DescribeLogDirs", topics=[{"topic": self.name(), "partitions": self.partitions()}])


def topics(episode: Episode) -> None:
    each = Topics(episode)
    steps = [each.create, each.create, each.delete, each.grow, each.metadata, each.describe]
    for _ in range(150):
        episode.pick(*steps, each.elect, each.reassign, each.log_dirs)()
    episode.call("DeleteTopics", 5, topic_names=each.names, **WAIT)


def _alter(episode: Episode, resource: Message, values: dict[str, list[str | None]]) -> None:
    configs = _configs(episode, values) * episode.mostly(1, 2, odds=0.03)
    api = episode.mostly("IncrementalAlterConfigs", "AlterConfigs", odds=0.25)
    if api == "IncrementalAlterConfigs":
        configs = [each | {"config_operation": episode.mostly(0, 1, 2, 3, odds=0.25)} for each in configs]
    elif resource == {"resource_type": BROKER, "resource_name": ""}:
        configs.append(MIN_ISR)
    # Kafka never answers an AlterConfigs that names a resource twice.
    resources = [resource | {"configs": configs}] * episode.mostly(1, 2, odds=0.03 * (api != "AlterConfigs"))
    episode.call(api, resources=resources, validate_only=episode.mostly(False, True))


def _describe(episode: Episode, resource: Message, keys: list[str] | None) -> None:
    resources = [resource | {"configuration_keys": keys}]
    episode.call("DescribeConfigs", resources=resources, include_synonyms=episode.pick(True, False))


def topic_configs(episode: Episode) -> None:
    topic = {"resource_type": TOPIC, "resource_name": episode.create_topic("configs")["name"]}
    for name, values in VALUES.items():
        for value in values:
            resources = [topic | {"configs": [{"name": name, "value": value}]}]
            episode.call("IncrementalAlterConfigs", resources=resources, validate_only=True)
    others = [topic | {"resource_name": name} for name in ("missing", "with space", "")]
    others += [topic | {"resource_type": kind} for kind in (0, BROKER, 99)]
    for _ in range(60):
        resource = episode.mostly(topic, *others)
        _alter(episode, resource, VALUES)
        _describe(episode, resource, episode.mostly(episode.some(list(VALUES), 9), None, []))
    _describe(episode, topic, None)


def node_configs(episode: Episode) -> None:
    """A change to the node's defaults reaches a topic that is in use."""
    log = Log(episode)
    nodes = [{"resource_type": BROKER, "resource_name": name} for name in ("", "1")]
    try:
        for _ in range(25):
            _alter(episode, node := episode.pick(*nodes), NODE_VALUES)
            _describe(episode, node, list(NODE_VALUES)[:4])
            keys = ["max.message.bytes", "compression.type", "message.timestamp.type", "cleanup.policy", "retention.ms"]
            _describe(episode, {"resource_type": TOPIC, "resource_name": log.name}, keys)
            log.produce()
        episode.call("Fetch", episode.version("Fetch", 10), **log.fetch_all())
    finally:
        for side in (episode.kafka, episode.skidway):
            side.reset_node_settings()


def cluster(episode: Episode) -> None:
    log = Log(episode)
    log.write(Batch(log.records()), 0, 9)
    episode.call("DescribeLogDirs", topics=[{"topic": log.name, "partitions": [0, 1]}])
    episode.call("UnregisterBroker", broker_id=77)
    for version in episode.versions["Metadata"]:
        episode.call("Metadata", version, topics=[{"name": log.name}])
    for name in ("skidway", "", "with space", "-dash"):
        software = {"client_software_name": name, "client_software_version": "1.0"}
        episode.call("ApiVersions", episode.version("ApiVersions", 3), lambda r: r["error_code"], **software)

    def voters(reply: Message) -> object:
        """Offsets and times in the two metadata logs have nothing in common."""
        partitions = [each for topic in reply["topics"] for each in topic["partitions"]]
        seen = [(each["error_code"], [voter["replica_id"] for voter in each["current_voters"]]) for each in partitions]
        return {"error_code": reply["error_code"], "partitions": seen}

    for name, index in (("__cluster_metadata", 0), ("__cluster_metadata", 1), (log.name, 0)):
        wanted = [{"topic_name": name, "partitions": [{"partition_index": index}]}]
        episode.call("DescribeQuorum", None, voters, topics=wanted)
    for _ in range(12):
        asked = {"include_cluster_authorized_operations": episode.pick(True, False)}
        episode.call("DescribeCluster", endpoint_type=episode.pick(1, 1, 2, 9), **asked)
        keys = episode.some(["", "one", "two"])
        kind = episode.pick(0, 1, 9)
        episode.call("FindCoordinator", key=keys[0], coordinator_keys=keys[:1], key_type=kind)
    created = f"{episode.name}-on-demand"
    episode.ask("Metadata", episode.version("Metadata"), topics=[{"name": created}], allow_auto_topic_creation=True)
    for side in (episode.kafka, episode.skidway):
        side.wait_for_topic(created)
    episode.call("Metadata", topics=[{"name": created}])
    episode.call("DeleteTopics", 5, topic_names=[created], **WAIT)
