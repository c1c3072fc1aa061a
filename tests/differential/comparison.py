"""When two replies are the same.

Every field counts, but for wording, the order of a list, and what each broker makes up for itself. Made-up ids must
correspond one to one throughout an episode, and a reading of the clock must be matched by a reading of the clock.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from differential.schemas import NO_ID, Message
from harness import batches

_WORDING = {"error_message", "batch_index_error_message", "documentation"}
_OWN = {"cluster_id", "port", "log_dir", "total_bytes", "usable_bytes", "session_id"}
_IDS = {"topic_id": "topic", "member_id": "member", "leader": "member"}
_IDS |= dict.fromkeys(("producer_id", "producer_id_filters", "v3_and_below_producer_id"), "producer")
_NO_VALUE = (NO_ID, -1, "", None)
_CLOCKS = {"timestamp", "max_timestamp", "last_timestamp", "log_append_time_ms", "transaction_start_time_ms"}
# The fields that say what an item of a list is about.
_NAMING = (
    *("name", "topic", "topic_name", "resource_type", "resource_name", "group_id", "transactional_id"),
    *("partition_index", "partition", "partition_id", "index", "api_key", "first_offset"),
    *("topic_id", "producer_id", "member_id"),
)


@dataclass(frozen=True)
class Difference:
    path: str
    kafka: Any
    skidway: Any
    # The part of Kafka's reply that holds the field.
    within: Message | None = None


def unpack(data: bytes) -> list[Message]:
    """The whole batches of a fetch, field by field."""
    unpacked = []
    for batch in batches.parse(data):
        producer_id, epoch, sequence = struct.unpack_from(">qhi", batch.data, 43)
        records = [vars(record) for record in batch.records()]
        header = {name: value for name, value in vars(batch).items() if name != "data"}
        unpacked.append(header | {"producer_id": producer_id, "epoch": epoch, "sequence": sequence, "items": records})
    return unpacked


class Comparison:
    def __init__(self) -> None:
        self.started_ms = batches.now_ms()
        self._ours: dict[tuple[str, Any], Any] = {}
        self._kafkas: dict[tuple[str, Any], Any] = {}

    def request_for(self, kafka: bool, value: Any, name: str = "") -> Any:
        """Requests are written with Kafka's ids. A batch is a function, which is told how to spell a producer id."""
        if isinstance(value, dict):
            return {name: self.request_for(kafka, each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [self.request_for(kafka, each, name) for each in value]
        if callable(value):
            return value(lambda number: self.request_for(kafka, number, "producer_id"))
        return value if kafka or name not in _IDS else self._ours.get((_IDS[name], value), value)

    def differences(self, kafka: Any, ours: Any, path: str = "", name: str = "") -> Iterator[Difference]:
        if name == "records" and isinstance(kafka, bytes) and isinstance(ours, bytes):
            kafka, ours = unpack(kafka), unpack(ours)
        if isinstance(kafka, dict) and isinstance(ours, dict) and kafka.keys() == ours.keys():
            if kafka.get("error_code") != ours.get("error_code"):
                yield Difference(f"{path}.error_code", kafka["error_code"], ours["error_code"])
                return
            for field in (field for field in kafka if field not in _WORDING):
                for found in self.differences(kafka[field], ours[field], f"{path}.{field}", field):
                    yield replace(found, within=found.within or kafka)
        elif isinstance(kafka, list) and isinstance(ours, list) and len(kafka) == len(ours) and name != "synonyms":
            if name not in ("records", "items"):
                kafka = sorted(kafka, key=lambda item: self._order(item, True))
                ours = sorted(ours, key=lambda item: self._order(item, False))
            for one, other in zip(kafka, ours, strict=True):
                label = f"[{one['name']}]" if name == "configs" else ""
                yield from self.differences(one, other, path + label)
        elif not self._same(name, kafka, ours):
            yield Difference(path, kafka, ours)

    def _same(self, name: str, kafka: Any, ours: Any) -> bool:
        if name in _OWN:
            return bool(kafka == ours) or not {kafka, ours} & {0, *_NO_VALUE}
        if name in _CLOCKS and all(self.started_ms <= each <= batches.now_ms() for each in (kafka, ours)):
            return True
        if name in _IDS and kafka not in _NO_VALUE and ours not in _NO_VALUE:
            theirs = self._kafkas.setdefault((_IDS[name], ours), kafka)
            return bool(theirs == kafka and self._ours.setdefault((_IDS[name], kafka), ours) == ours)
        return bool(kafka == ours)

    def _order(self, item: Any, kafka: bool) -> list[str]:
        if not isinstance(item, dict):
            return [str(item)]

        def spelt(name: str) -> Any:
            if name not in _IDS:
                return item[name]
            key = (_IDS[name], item[name])
            return (item[name] if key in self._ours else None) if kafka else self._kafkas.get(key)

        return [str(spelt(name)) for name in _NAMING if name in item] + [str(item.get("error_code"))]
