"""A run of requests that go to both brokers in step, under names that no other episode uses."""

import random
from collections.abc import Callable
from typing import Any, TypeVar

from differential.comparison import Comparison
from differential.passed_over import is_passed_over
from differential.schemas import Message
from differential.side import Side, error_codes

T = TypeVar("T")
View = Callable[[Message], Any]

_CHANGES_METADATA = {"CreateTopics", "DeleteTopics", "CreatePartitions", "AlterConfigs", "IncrementalAlterConfigs"}
_ENDS_TRANSACTION = {"EndTxn", "InitProducerId"}


class Episode:
    def __init__(self, kafka: Side, skidway: Side, versions: dict[str, range], name: str) -> None:
        """The name is the seed."""
        self.kafka, self.skidway = kafka, skidway
        self.versions = versions
        self.name = name
        self.chance = random.Random(name)
        self.comparison = Comparison()
        self.history: list[str] = []
        self.failures: list[str] = []
        self._topics: list[str] = []

    def pick(self, *choices: T) -> T:
        return self.chance.choice(choices)

    def mostly(self, usual: T, *others: T, odds: float = 0.12) -> T:
        return self.pick(*others) if self.chance.random() < odds else usual

    def some(self, choices: list[T], most: int = 3) -> list[T]:
        return self.chance.sample(choices, self.chance.randint(1, min(most, len(choices))))

    def version(self, api: str, lowest: int = 0, highest: int = 99) -> int:
        return self.pick(*(each for each in self.versions[api] if lowest <= each <= highest))

    def call(self, api: str, version: int | None = None, view: View | None = None, /, **fields: Any) -> Message:
        """Compares the replies, or what `view` makes of each, and returns Kafka's."""
        version = self.version(api) if version is None else version
        kafka, ours = self.ask(api, version, 0, **fields)
        self.compare(api, version, fields, *((view(kafka), view(ours)) if view else (kafka, ours)))
        return kafka

    def ask(self, api: str, version: int, cut: int = 0, /, **fields: Any) -> list[Message]:
        """Kafka's reply and Skidway's, not compared."""
        replies = []
        for side in (self.kafka, self.skidway):
            replies.append(side.call(api, version, self.comparison.request_for(side is self.kafka, fields), cut))
            if api in _CHANGES_METADATA and fields and not fields.get("validate_only") and _did_something(replies[-1]):
                side.settle_metadata()
            if api in _ENDS_TRANSACTION and fields.get("transactional_id"):
                side.settle_transaction(fields["transactional_id"])
        return replies

    def begin(self, api: str, version: int, /, **fields: Any) -> Callable[[], Message]:
        """Sends a request whose answer has to wait, on connections of its own. The result waits, and compares."""
        sides = [Side(side.address, side.schemas) for side in (self.kafka, self.skidway)]
        for side in sides:
            side.send(api, version, self.comparison.request_for(side is sides[0], fields))

        def finish() -> Message:
            kafka, ours = (side.receive(api, version) for side in sides)
            for side in sides:
                side.close()
            self.compare(api, version, fields, kafka, ours)
            return kafka

        return finish

    def compare(self, api: str, version: int, fields: Message, kafka: Any, ours: Any) -> None:
        self.history.append(f"{len(self.history)}: {api} v{version} {fields!r:.900} -> {error_codes(kafka) or 'ok'}")
        found = [each for each in self.comparison.differences(kafka, ours) if not is_passed_over(api, each)]
        lines = [f"  {api}{each.path}: Kafka {each.kafka!r:.500}, Skidway {each.skidway!r:.500}" for each in found]
        if lines:
            self.failures.append("\n".join([self.history[-1], *dict.fromkeys(lines)]))

    def only_ours(self, field: str, key: str) -> View:
        """Leaves out of a listing what other episodes made."""
        return lambda reply: reply | {field: [each for each in reply[field] if each[key].startswith(self.name)]}

    def create_topic(self, suffix: str, partitions: int = 1, config: dict[str, str] | None = None) -> Message:
        """Gives the topic's `name` and `topic_id`."""
        name = f"{self.name}-{suffix}"
        configs = [{"name": key, "value": value} for key, value in (config or {}).items()]
        topic = {"name": name, "num_partitions": partitions, "replication_factor": 1, "configs": configs}
        [created] = self.call("CreateTopics", 7, topics=[topic], timeout_ms=90_000)["topics"]
        assert not created["error_code"], created
        self._topics.append(name)
        return {"name": name, "topic_id": created["topic_id"]}

    def delete_topics(self) -> None:
        if self._topics:
            self.call("DeleteTopics", self.version("DeleteTopics", 1, 5), topic_names=self._topics, timeout_ms=90_000)
        self._topics = []


def _did_something(reply: Message) -> bool:
    return any(not item["error_code"] for items in reply.values() if isinstance(items, list) for item in items)
