"""The deliberate differences that any episode may meet, under the names that docs/compatibility.md gives them.

None of them changes what a broker holds. Those that do are kept out of the episodes, and shown in deliberate.py.
"""

from collections.abc import Callable

from differential.comparison import Difference, unpack
from differential.schemas import Message
from harness.batches import now_ms

_DEFAULT_SOURCE = 5
_FILLER = (".aborted_transactions", ".log_start_offset", ".topic_authorized_operations")


def _given(synonyms: list[Message]) -> list[Message]:
    return [synonym for synonym in synonyms if synonym["source"] != _DEFAULT_SOURCE]


def _indexes(record_errors: list[Message]) -> list[int]:
    return [error["batch_index"] for error in record_errors]


def _same_aborts_among_the_records(found: Difference) -> bool:
    if not (found.path.endswith(".aborted_transactions") and found.within) or found.skidway is None:
        return False
    if found.kafka is None:
        return not found.skidway and not found.within["records"]
    last = max((batch["last_offset"] for batch in unpack(found.within["records"])), default=-1)
    kafka, ours = ({each["first_offset"] for each in listed} for listed in (found.kafka, found.skidway))
    return ours <= kafka and all(offset > last for offset in kafka - ours)


def _is_a_records_time(found: Difference) -> bool:
    """Idempotent batches carry times of half an hour ago, so this is not a reading of the clock."""
    return found.path.endswith(".log_append_time_ms") and 0 < found.kafka < now_ms() - 29 * 60_000


PASSED_OVER: dict[str, Callable[[str, Difference], bool]] = {
    "Unused fields beside an error": lambda _, found: (
        found.path.endswith(_FILLER) and bool(found.within and found.within.get("error_code"))
    ),
    "Aborted transactions in a Fetch": lambda _, found: _same_aborts_among_the_records(found),
    "The append time of a repeated batch": lambda _, found: _is_a_records_time(found) and found.skidway == -1,
    "A member that waits for another's partitions": lambda _, found: (
        found.path.endswith(".heartbeat_interval_ms") and found.skidway == 500
    ),
    "A batch with several bad records": lambda _, found: (
        found.path.endswith(".record_errors") and _indexes(found.kafka)[:1] == _indexes(found.skidway)
    ),
    "A setting's default among its synonyms": lambda _, found: (
        found.path.endswith(".synonyms") and _given(found.kafka) == _given(found.skidway)
    ),
    "An ACL or a filter with a number that means nothing": lambda api, found: (
        api == "DescribeAcls" and found.kafka == {"closed": True} and bool(found.skidway.get("error_code"))
    ),
    "A producer's last timestamp in DescribeProducers": lambda api, found: (
        api == "DescribeProducers" and found.path.endswith(".last_timestamp")
    ),
}


def is_passed_over(api: str, difference: Difference) -> bool:
    return any(covers(api, difference) for covers in PASSED_OVER.values())
