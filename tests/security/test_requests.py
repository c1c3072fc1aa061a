"""Every version of every Kafka request refuses a caller who lacks a right, and tells them nothing."""

import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache

import pytest

from differential.side import error_codes
from harness import batches, programs
from harness.guarded import Acl, Guarded, all_but
from harness.node import Node
from security import rules
from security.rules import CASES, CODES, Case, Target

# It is in every value that the hidden things hold.
PRIVATE = "private"
MISSING = Target("absent", uuid.uuid4())
STRANGERS = [None, "nobody"]
UNKNOWN_TOPIC_ID = 100
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
each_guarded_case = pytest.mark.parametrize("case", [case for case in CASES if case.needs], ids=lambda case: case.name)


@cache
def served() -> dict[str, range]:
    """From the manual, which another test compares with a node. Kafka itself serves more."""
    rows = re.findall(r"(?m)^\| \d+ \| (\w+) \| (\d+)-?(\d*) \|", (programs.ROOT / "docs/compatibility.md").read_text())
    return {name: range(int(low), int(high or low) + 1) for name, low, high in rows}


def versions(case: Case) -> list[int]:
    return [version for version in served()[case.api] if version >= case.since]


def as_text(reply: object) -> str:
    """Without the addresses of Java objects, which Kafka has in some messages."""
    return re.sub(r"Request\(processor=.*? needs", "", str(reply))


def spare(case: Case) -> str:
    return f"spare-{case.name}"


def acls_of(case: Case) -> Iterator[Acl]:
    """For one user with just the rights needed, and one for each right who has all others."""
    for number, choices in enumerate(case.rights()):
        yield Acl(f"just-{case.name}", *choices[0], spare(case))
        yield from all_but(f"without-{number}-{case.name}", choices)


@pytest.fixture(scope="module")
def _guarded(program, kafka_classpath, tmp_path_factory) -> Iterator[Guarded]:
    acls = [acl for case in CASES for acl in acls_of(case)]
    with ExitStack() as held:
        node = held.enter_context(Node(program, tmp_path_factory.mktemp(PRIVATE)))
        guarded = Guarded(node, held, kafka_classpath, {"nobody", *(acl.user for acl in acls)}).start()
        guarded.side().prepare()
        guarded.create_topics("hidden", *(spare(case) for case in CASES if case.needs))
        guarded.add(*acls)
        yield guarded
    assert "panicked at" not in node.log()


@pytest.fixture
def guarded(_guarded: Guarded, watched) -> Guarded:
    watched.append(_guarded.node)
    return _guarded


def target(guarded: Guarded, name: str) -> Target:
    return Target(name, guarded.admin("Metadata", 12, topics=[{"name": name}])["topics"][0]["topic_id"])


@pytest.fixture(scope="module")
def hidden(_guarded: Guarded) -> Target:
    """Things of every kind that exist, and that hold something."""
    it, admin = target(_guarded, "hidden"), _guarded.admin
    records = [{"index": 0, "records": batches.build([PRIVATE.encode()])}]
    admin("Produce", 9, acks=-1, timeout_ms=9000, topic_data=[{"name": it.name, "partition_data": records}])
    admin("OffsetCommit", 8, group_id=it.name, **rules.topics(it, committed_offset=1, committed_metadata=PRIVATE))
    admin("InitProducerId", 4, transactional_id=it.name, transaction_timeout_ms=60_000)
    credential = {"mechanism": 1, "iterations": 4096, "salt": b"salt", "salted_password": bytes(32)}
    admin("AlterUserScramCredentials", 0, upsertions=[{"name": it.name, **credential}])
    entity = [{"entity_type": "user", "entity_name": it.name}]
    admin("AlterClientQuotas", 1, entries=[{"entity": entity, "ops": [{"key": "producer_byte_rate", "value": 9.0}]}])
    _guarded.add(rules.acl(it))
    return it


def everything(guarded: Guarded, it: Target) -> list[object]:
    """All that a super user can see, through the same table."""
    guarded.settle()
    readers = ("Fetch", "DescribeConfigs", "OffsetFetch", "DescribeTransactions", "DescribeAcls", "ListGroups")
    readers += ("DescribeClientQuotas", "DescribeUserScramCredentials", "DescribeTopicPartitions", "ListTransactions")
    cases = [(case, versions(case)[-1]) for case in CASES if case.api in readers]
    return [guarded.side().call(case.api, version, case.fields(it, version)) for case, version in cases]


@pytest.mark.skidway_only
def test_the_table_has_every_request_that_a_node_serves(guarded: Guarded):
    names = guarded.side().schemas.names
    advertised = {names[each["api_key"]] for each in guarded.admin("ApiVersions", 0)["api_keys"]}
    assert advertised == {case.api for case in CASES} | rules.LOGIN == set(served())


def test_strangers_change_nothing(guarded: Guarded, hidden: Target):
    before = everything(guarded, hidden)
    for case in CASES:
        for user, it in [(user, it) for user in STRANGERS for it in (hidden, MISSING)]:
            version = versions(case)[-1]
            guarded.side(user).call(case.api, version, case.fields(it, version))
    assert everything(guarded, hidden) == before


@each_case
def test_a_stranger_is_refused_and_learns_nothing(guarded: Guarded, hidden: Target, case: Case):
    first_missing = {CODES[choices[0][1]] for choices in case.rights()[:1]}
    for user, version in [(user, version) for user in STRANGERS for version in versions(case)]:
        fields, where = case.fields(hidden, version), f"v{version} as {user}"
        reply = guarded.side(user).call(case.api, version, fields)
        assert error_codes(reply) == (first_missing if version >= case.coded else set()), where
        assert "closed" not in reply, where
        assert PRIVATE not in str(reply), where
        if version >= case.by_id or hidden.name not in str(fields):
            assert hidden.name not in str(reply), where
        other = guarded.side(user).call(case.api, version, case.fields(MISSING, version))
        if version >= case.by_id:
            # Nobody can guess an id.
            assert error_codes(other) <= {UNKNOWN_TOPIC_ID, *first_missing}, where
        else:
            assert as_text(other).replace(MISSING.name, hidden.name) == as_text(reply), where


@each_guarded_case
def test_each_right_is_needed_even_with_every_other(guarded: Guarded, hidden: Target, case: Case):
    for number, choices in enumerate(case.rights()):
        for version in [version for version in versions(case) if version >= case.coded]:
            reply = guarded.side(f"without-{number}-{case.name}").call(case.api, version, case.fields(hidden, version))
            assert error_codes(reply) == {CODES[choices[0][1]]}, f"v{version} without {choices}: {reply}"
            assert PRIVATE not in str(reply)


@each_guarded_case
def test_those_rights_are_enough(guarded: Guarded, case: Case):
    version = versions(case)[-1]
    fields = case.fields(target(guarded, spare(case)), version)
    reply = guarded.side(f"just-{case.name}").call(case.api, version, fields)
    assert "closed" not in reply
    assert not error_codes(reply) & set(CODES.values()), reply
