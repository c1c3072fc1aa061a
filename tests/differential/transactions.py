"""Episodes of two transactional producers that share a topic and a group, in each form of the protocol."""

from collections.abc import Callable

from differential.episode import Episode
from differential.groups import Group
from differential.logs import Batch, Log
from differential.schemas import Message
from harness.batches import TRANSACTIONAL

TIMEOUT_MS = 600_000
STATES = ["Empty", "Ongoing", "CompleteCommit", "CompleteAbort", "Sleeping"]


class Producer:
    def __init__(self, log: Log, group: Group, suffix: str, second_form: bool) -> None:
        self.episode, self.log, self.group = log.episode, log, group
        self.name = f"{self.episode.name}-{suffix}"
        self.second_form = second_form
        self.id, self.epoch = -1, -1
        self.sequences = [0, 0]
        self.bump_epoch()

    def bump_epoch(self) -> None:
        self._adopt(self.episode.call("InitProducerId", transactional_id=self.name, transaction_timeout_ms=TIMEOUT_MS))

    def _adopt(self, reply: Message) -> None:
        if not reply["error_code"] and "producer_epoch" in reply:
            self.id, self.epoch, self.sequences = reply["producer_id"], reply["producer_epoch"], [0, 0]

    def version(self, api: str, first_of_second_form: int) -> int:
        bounds = (first_of_second_form, 99) if self.second_form else (3 * (api == "Produce"), first_of_second_form - 1)
        return self.episode.version(api, *bounds)

    def identity(self) -> Message:
        right = {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": self.epoch}
        faults: list[Message] = [{"producer_epoch": self.epoch + 1}, {"producer_id": 1 << 40}]
        faults += [{"transactional_id": f"{self.name}-missing"}, *[{"producer_epoch": max(self.epoch - 1, 0)}] * 2]
        return right | self.episode.mostly({}, *faults)

    def init(self) -> None:
        episode = self.episode
        timeout = {"transaction_timeout_ms": episode.mostly(TIMEOUT_MS, 0, 1 << 30)}
        own = {"producer_id": self.id, "producer_epoch": self.epoch}
        known = episode.mostly(episode.pick({}, own), own | {"producer_id": -1}, own | {"producer_epoch": -1})
        self._adopt(episode.call("InitProducerId", transactional_id=self.name, **timeout, **known))

    def add_partitions(self, indexes: list[int]) -> None:
        fields = self.identity() | {"topics": [{"name": self.log.name, "partitions": indexes}]}
        self.episode.call("AddPartitionsToTxn", **{f"v3_and_below_{name}": each for name, each in fields.items()})

    def produce(self) -> None:
        episode, index, identity = self.episode, self.episode.pick(0, 1), self.identity()
        if not self.second_form and episode.mostly(True, False):
            self.add_partitions(episode.mostly([index], [0, 1], [index, 9]))
        sequence = episode.mostly(self.sequences[index], self.sequences[index] + 50, odds=0.04)
        producer = (identity["producer_id"], identity["producer_epoch"], sequence)
        batch = Batch(self.log.records(), producer=producer, flags=TRANSACTIONAL)
        version = self.version("Produce", 12)
        if not self.log.write(batch, index, version, transactional_id=identity["transactional_id"])["error_code"]:
            self.sequences[index] = sequence + len(batch.records)

    def commit_offsets(self) -> None:
        if not self.second_form and self.episode.mostly(True, False):
            self.episode.call("AddOffsetsToTxn", group_id=self.group.name, **self.identity())
        ids, generation = self.group.caller()
        fields = self.identity() | ids | {"generation_id": generation, "topics": self.group.offsets()}
        self.episode.call("TxnOffsetCommit", self.version("TxnOffsetCommit", 5), group_id=self.group.name, **fields)

    def end(self) -> None:
        commit = self.episode.pick(True, False)
        self._adopt(self.episode.call("EndTxn", self.version("EndTxn", 5), committed=commit, **self.identity()))

    def describe(self) -> None:
        episode = self.episode
        episode.call("DescribeTransactions", transactional_ids=[episode.mostly(self.name, "missing", "")])
        filters = {
            "state_filters": episode.pick([], episode.some(STATES)),
            "producer_id_filters": episode.pick([], [self.id]),
            "duration_filter": episode.mostly(-1, 1 << 50),
            "transactional_id_pattern": episode.pick(None, "", ".*-one", "one", "("),
        }
        episode.call("ListTransactions", None, episode.only_ours("transaction_states", "transactional_id"), **filters)

    def steps(self) -> list[Callable[[], None]]:
        return [self.init, *[self.produce] * 5, *[self.commit_offsets] * 2, *[self.end] * 3, self.describe]


def _run(episode: Episode, second_form: bool) -> None:
    log = Log(episode)
    group = Group(episode, [log.name])
    for index in (0, 1):
        log.write_plain(index)
    steps = [step for name in ("one", "two") for step in Producer(log, group, name, second_form).steps()]
    steps += [log.fetch, log.list_offsets, log.describe_producers, group.fetch_offsets, group.fetch_offsets] * 2
    for _ in range(200):
        episode.pick(*steps)()
    episode.call("Fetch", episode.version("Fetch", 10), **log.fetch_all(isolation=1))


def first_form(episode: Episode) -> None:
    _run(episode, second_form=False)


def second_form(episode: Episode) -> None:
    _run(episode, second_form=True)


def hanging_transaction(episode: Episode) -> None:
    """An operator aborts a transaction by writing its marker."""
    log = Log(episode)
    producer = Producer(log, Group(episode, [log.name]), "one", second_form=True)
    producer.bump_epoch()
    log.write_plain(0)
    log.write_plain(1)
    for _ in range(6):
        producer.produce()
    for index, epoch, coordinator in ((9, 0, 0), (0, -1, 0), (0, 0, 3), (0, 0, 2), (0, 1, 3), (0, 0, 3), (1, 0, 0)):
        marker = {
            "producer_id": producer.id,
            "producer_epoch": producer.epoch + epoch,
            "coordinator_epoch": coordinator,
        }
        episode.call(
            "WriteTxnMarkers", markers=[marker | {"topics": [{"name": log.name, "partition_indexes": [index]}]}]
        )
        episode.call("DescribeProducers", topics=[{"name": log.name, "partition_indexes": [0, 1]}])
    episode.call("Fetch", **log.fetch_all(isolation=1))
