"""Episodes that write, read and trim partitions, while the topic's settings change."""

import struct
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crc32c import crc32c

from differential.comparison import unpack
from differential.episode import Episode
from differential.schemas import Message
from differential.side import TOPIC, Side
from harness import batches
from harness.batches import Record
from harness.waiting import wait_until

MINUTE, HOUR = 60_000, 3_600_000
MEGABYTE = 1 << 20
STRANGER = uuid.UUID(int=0x5EED)

SETTINGS = {
    "compression.type": ["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"],
    "message.timestamp.type": ["CreateTime", "LogAppendTime"],
    "message.timestamp.before.max.ms": [str(HOUR), str(48 * HOUR)],
    "message.timestamp.after.max.ms": [str(MINUTE), str(48 * HOUR)],
    "max.message.bytes": ["2000", "100000"],
    "cleanup.policy": ["delete", "compact", "compact,delete"],
    "min.insync.replicas": ["1", "2"],
}


@dataclass(frozen=True)
class Batch:
    """Built for each broker with its own spelling of the producer's id."""

    records: list[Record]
    codec: str = "none"
    producer: tuple[int, int, int] = (-1, -1, -1)
    flags: int = 0
    damage: str = ""

    def __repr__(self) -> str:
        shape = [(each.key, each.value and len(each.value), each.timestamp) for each in self.records]
        return f"Batch({self.codec} {self.producer} {self.flags} {self.damage!r} {shape})"

    def __call__(self, spell: Callable[[int], int]) -> bytes:
        producer = (spell(self.producer[0]), *self.producer[1:])
        data = batches.build(self.records, self.codec, producer=producer, flags=self.flags)
        return DAMAGE[self.damage](data) if self.damage else data


def _patch(at: int, layout: str, change: Callable[[int], int]) -> Callable[[bytes], bytes]:
    """Changes a field of the header, and keeps the CRC true."""

    def patched(data: bytes) -> bytes:
        copy = bytearray(data)
        struct.pack_into(layout, copy, at, change(struct.unpack_from(layout, data, at)[0]))
        struct.pack_into(">I", copy, 17, crc32c(bytes(copy[21:])))
        return bytes(copy)

    return patched


# Null records are not here, because Kafka never answers them.
DAMAGE: dict[str, Callable[[bytes], bytes]] = {
    "wrong CRC": lambda data: data[:17] + bytes([data[17] ^ 1]) + data[18:],
    "cut short": lambda data: data[:-3],
    "two batches": lambda data: data + data,
    "empty": lambda _: b"",
    "base offset": _patch(0, ">q", lambda _: 5),
    "leader epoch": _patch(12, ">i", lambda _: 9),
    "control": _patch(21, ">h", lambda flags: flags | batches.CONTROL),
    "last offset": _patch(23, ">i", lambda delta: delta + 1),
    "max timestamp": _patch(35, ">q", lambda _: -1),
    "count": _patch(57, ">i", lambda count: count + 1),
    "no records": _patch(57, ">i", lambda _: 0),
}


class Log:
    """A topic of two partitions."""

    def __init__(self, episode: Episode, config: dict[str, str] | None = None, suffix: str = "log") -> None:
        self.episode = episode
        self.topic = episode.create_topic(suffix, 2, config)
        self.name: str = self.topic["name"]
        self.ends = [0, 0]
        # Whether every stored byte came from the episode, and none from a broker's clock or compressor.
        self.verbatim = False
        self.trimmed = False

    def target(self) -> tuple[Message, int]:
        missing = {"name": f"{self.name}-missing", "topic_id": STRANGER}
        pick, mostly = self.episode.pick, self.episode.mostly
        return mostly(self.topic, missing, odds=0.04), mostly(pick(0, 0, 1), 2, -1, odds=0.04)

    def time(self, odds: float = 0.2) -> int:
        """Far from the clock and from every limit in SETTINGS, and with these odds beyond one of the limits."""
        shift = self.episode.mostly(-30 * MINUTE, -24 * HOUR, 30 * MINUTE, 24 * HOUR, odds=odds)
        return self.episode.comparison.started_ms + shift + self.episode.chance.randrange(50)

    def records(self, oddity: str = "") -> list[Record]:
        """Some may have odd "times", or no "keys", but never both: which fault is reported is not defined."""
        episode = self.episode

        def record() -> Record:
            value = episode.mostly(episode.chance.randbytes(episode.chance.randrange(40)), None)
            value = episode.mostly(value, episode.chance.randbytes(3000), b"x" * 3000, odds=0.04)
            key = episode.mostly(episode.pick(b"a", b"b", b""), None, odds=0.5 * (oddity == "keys"))
            return Record(value, key, self.time(0.5 * (oddity == "times")))

        return [record() for _ in range(episode.chance.randint(1, 4))]

    def offset(self, index: int) -> int:
        end = self.ends[index % 2]
        return self.episode.mostly(self.episode.chance.randint(0, end), end, end + 1, -1, -2, odds=0.25)

    def write(self, batch: Batch, index: int, version: int, topic: Message | None = None, **fields: Any) -> Message:
        data = [(topic or self.topic) | {"partition_data": [{"index": index, "records": batch}]}]
        fields = {"acks": -1, "timeout_ms": 90_000, "topic_data": data} | fields
        reply = self.episode.call("Produce", version, **fields)
        if "responses" not in reply:
            return {"error_code": None}
        answer: Message = reply["responses"][0]["partition_responses"][0]
        if not answer["error_code"]:
            self.ends[index] = max(self.ends[index], answer["base_offset"] + len(batch.records))
        return answer

    def produce(self) -> None:
        episode, (topic, index) = self.episode, self.target()
        batch = Batch(self.records(episode.mostly("", "times", "keys", odds=0.4)), episode.pick(*batches.CODECS))
        acks = episode.mostly(-1, 1, 0, 2, odds=0.2)
        self.write(batch, index, episode.version("Produce", 3), topic, acks=acks)
        if acks in (0, 1):
            self.write_plain(index % 2)

    def write_plain(self, index: int) -> None:
        """A batch that every setting allows. Once it is answered, what came before it is committed too."""
        self.write(Batch([Record(b"plain", b"k", self.episode.comparison.started_ms - MINUTE)]), index, 9)

    def fetch(self) -> None:
        episode, (topic, index) = self.episode, self.target()
        limit = episode.pick(MEGABYTE, MEGABYTE, 1, 0, episode.chance.randrange(600) if self.verbatim else 1)
        wanted = {"partition": index, "fetch_offset": self.offset(index), "partition_max_bytes": limit}
        wanted["current_leader_epoch"] = episode.mostly(episode.pick(-1, 0), 1)
        wanted["last_fetched_epoch"] = episode.mostly(-1, 0, 1)
        topics = [{"topic": topic["name"], "topic_id": topic["topic_id"], "partitions": [wanted]}]
        limits = {"max_bytes": episode.mostly(MEGABYTE, 1), "isolation_level": episode.pick(0, 1)}
        episode.call("Fetch", replica_id=-1, topics=topics, **limits)

    def list_offsets(self) -> None:
        episode, (topic, index) = self.episode, self.target()
        times = [-1, -2, -4, -5, 0, self.time(), self.time(), *[-3, -3] * (self.verbatim and not self.trimmed)]
        wanted = {"partition_index": index, "timestamp": episode.pick(*times)}
        wanted["current_leader_epoch"] = episode.mostly(episode.pick(-1, 0), 1)
        topics = [{"name": topic["name"], "partitions": [wanted] * episode.mostly(1, 2, odds=0.04)}]
        episode.call("ListOffsets", replica_id=-1, isolation_level=episode.pick(0, 1), topics=topics, timeout_ms=90_000)

    def end_of_epoch(self) -> None:
        episode, (topic, index) = self.episode, self.target()
        wanted = {"partition": index, "leader_epoch": episode.pick(0, 0, 1, -1)}
        wanted["current_leader_epoch"] = episode.mostly(episode.pick(-1, 0), 1)
        episode.call("OffsetForLeaderEpoch", replica_id=-1, topics=[{"topic": topic["name"], "partitions": [wanted]}])

    def trim(self) -> None:
        (topic, index), self.trimmed = self.target(), True
        topics = [{"name": topic["name"], "partitions": [{"partition_index": index, "offset": self.offset(index)}]}]
        self.episode.call("DeleteRecords", topics=topics, timeout_ms=90_000)

    def describe_producers(self) -> None:
        topic, index = self.target()
        self.episode.call("DescribeProducers", topics=[{"name": topic["name"], "partition_indexes": [index]}])

    def change_setting(self) -> None:
        name = self.episode.pick(*SETTINGS)
        change = {"name": name, "value": self.episode.pick(*SETTINGS[name])}
        change_or_reset = change | {"config_operation": self.episode.mostly(0, 1)}
        resource = {"resource_type": TOPIC, "resource_name": self.name, "configs": [change_or_reset]}
        self.episode.call("IncrementalAlterConfigs", resources=[resource])

    def fetch_all(self, offset: int = 0, isolation: int = 0) -> Message:
        wanted = [{"partition": index, "fetch_offset": offset, "partition_max_bytes": MEGABYTE} for index in (0, 1)]
        topics = [{"topic": self.name, "topic_id": self.topic["topic_id"], "partitions": wanted}]
        return {"replica_id": -1, "isolation_level": isolation, "topics": topics}


def produce_and_fetch(episode: Episode) -> None:
    log = Log(episode)
    log.verbatim = True
    for step in range(200):
        episode.pick(*[log.produce, log.fetch, log.list_offsets] * 4, log.end_of_epoch, *[log.trim] * (step > 100))()


def damaged_batches(episode: Episode) -> None:
    for damage in DAMAGE:
        log = Log(episode, suffix=damage.replace(" ", "-"))
        for codec in ("none", episode.pick(*batches.CODECS[1:])):
            log.write(Batch(log.records(), codec, damage=damage), 0, episode.version("Produce", 7))
        episode.call("Fetch", episode.version("Fetch", 10), **log.fetch_all())


def topic_settings(episode: Episode) -> None:
    """One segment is never compacted, so the policy shows here only in what is refused."""
    log = Log(episode, {name: episode.pick(*SETTINGS[name]) for name in episode.some(list(SETTINGS))})
    for _ in range(200):
        episode.pick(*[log.produce] * 6, log.fetch, log.fetch, log.list_offsets, log.change_setting)()
    episode.call("Fetch", episode.version("Fetch", 10), **log.fetch_all())
    log.trim()


def idempotence(episode: Episode) -> None:
    log = Log(episode)
    ids = [episode.call("InitProducerId", transactional_id=None)["producer_id"] for _ in range(2)]
    sent: dict[int, list[Batch]] = {each: [Batch(log.records(), producer=(each, 0, 0))] for each in ids}
    for [first] in sent.values():
        log.write_plain(0)
        log.write(first, 0, 9)
    for _ in range(80):
        history = sent[producer_id := episode.pick(*ids)]
        _, epoch, sequence = history[-1].producer
        sequence += len(history[-1].records)
        wrong = [(epoch, sequence + 1), (epoch, 0), (epoch, -1), (epoch + 1, 0), (epoch + 1, 3), (0, sequence)]
        fresh = Batch(log.records(), producer=(producer_id, *episode.mostly((epoch, sequence), *wrong, odds=0.3)))
        batch, end = episode.mostly(fresh, *history[-7:], odds=0.25), log.ends[0]
        if log.write(batch, 0, episode.version("Produce", 3)).get("base_offset") == end:
            history.append(batch)
        episode.pick(log.fetch, log.describe_producers)()


def fetch_sessions(episode: Episode) -> None:
    log, version = Log(episode), episode.version("Fetch", 10)
    sides = (episode.kafka, episode.skidway)
    opened = episode.ask("Fetch", version, session_epoch=0, **log.fetch_all())
    episode.compare("Fetch", version, {"session_epoch": 0}, *opened)
    epoch = 1
    for _ in range(30):
        if episode.pick(True, False):
            log.write(Batch(log.records()), episode.pick(0, 1), 9)
        index, topic = episode.pick(0, 1), {"topic": log.name, "topic_id": log.topic["topic_id"]}
        wanted = {"partition": index, "fetch_offset": log.ends[index], "partition_max_bytes": MEGABYTE}
        changes: list[Message] = [{}, {"topics": [topic | {"partitions": [wanted]}]}]
        changes.append({"forgotten_topics_data": [topic | {"partitions": [1]}]})
        fields = {"replica_id": -1, "session_epoch": episode.mostly(epoch, epoch + 1)} | episode.pick(*changes)
        stray = episode.mostly(0, 1, odds=0.05)
        replies = [
            side.call("Fetch", version, episode.comparison.request_for(side is sides[0], fields) | {"session_id": own})
            for side, own in zip(sides, [reply["session_id"] ^ stray << 20 for reply in opened], strict=True)
        ]
        episode.compare("Fetch", version, fields, *replies)
        epoch += not replies[0]["error_code"]


def compaction(episode: Episode) -> None:
    """The second of two large records starts a new segment, and both brokers keep the same records of the first."""
    config = {"cleanup.policy": episode.pick("compact", "compact,delete"), "min.cleanable.dirty.ratio": "0"}
    config |= {"segment.bytes": str(MEGABYTE), "compression.type": episode.pick(*SETTINGS["compression.type"])}
    log, then = Log(episode, config), episode.comparison.started_ms - 24 * HOUR
    keys = [bytes([key]) for key in b"abcdefghijkl"]
    for at in range(30):
        records = [Record(episode.mostly(b"%d" % at, None), key, then + at) for key in episode.some(keys)]
        log.write(Batch(records, episode.pick(*batches.CODECS)), 0, 9)
    for key in (b"large", b"last"):
        log.write(Batch([Record(episode.chance.randbytes(600_000), key, then + 30)]), 0, 9)

    def compacted(side: Side) -> list[Message]:
        kept: list[Message] = []
        while not kept or kept[-1]["key"] != b"last":
            reply = side.call("Fetch", 12, log.fetch_all(kept[-1]["offset"] + 1 if kept else 0))
            [data] = [each["records"] for each in reply["responses"][0]["partitions"] if not each["partition_index"]]
            kept += [record for batch in unpack(data) for record in batch["items"]]
        return kept if len(kept) == len({record["key"] for record in kept}) else []

    kafka = wait_until("Kafka to compact", lambda: compacted(episode.kafka))
    ours = wait_until("Skidway to compact", lambda: compacted(episode.skidway))
    episode.compare("Fetch", 12, {"topic": log.name}, {"items": kafka}, {"items": ours})
