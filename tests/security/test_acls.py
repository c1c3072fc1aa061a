"""How ACLs decide, as real clients and Kafka's own tool meet them. All but those marked hold for Apache Kafka too."""

import json
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import KafkaError, KafkaException

from differential.side import error_codes
from harness import batches, librdkafka, programs
from harness.guarded import ADMIN, AUTHORIZER, OPERATIONS, Acl, Guarded
from harness.node import Node
from harness.waiting import DEADLINE_SECONDS, wait_for_value, wait_until
from security import rules
from security.rules import ANY_ACL_FILTER, Target

USERS = [f"user{number}" for number in range(40)]
DENIED, INVALID_REQUEST = 29, 42


@pytest.fixture(scope="module")
def _guarded(program, kafka_classpath, tmp_path_factory) -> Iterator[Guarded]:
    with ExitStack() as held:
        settings = {"group.consumer.heartbeat.interval.ms": 200, "group.consumer.min.heartbeat.interval.ms": 200}
        node = held.enter_context(Node(program, tmp_path_factory.mktemp("guarded"), settings))
        guarded = Guarded(node, held, kafka_classpath, USERS).start()
        guarded.side().prepare()
        yield guarded
    assert "panicked at" not in node.log()


@pytest.fixture
def guarded(_guarded: Guarded, watched) -> Guarded:
    watched.append(_guarded.node)
    return _guarded


@pytest.fixture(scope="module")
def _unused_users() -> Iterator[str]:
    return iter(USERS)


@pytest.fixture
def user(_unused_users: Iterator[str]) -> str:
    return next(_unused_users)


def operations(guarded: Guarded, user: str | None, topic: str) -> set[str]:
    """As the node itself lists them. It lists none for a topic that the user may not see."""
    asked = {"topics": [{"name": topic}], "include_topic_authorized_operations": True}
    [found] = guarded.side(user).call("Metadata", 12, asked | {"allow_auto_topic_creation": False})["topics"]
    bits = 0 if found["error_code"] else found["topic_authorized_operations"]
    return {name for name, number in OPERATIONS.items() if bits >> number & 1}


def test_patterns_hosts_denials_and_implied_rights(guarded: Guarded, user: str, topic: str):
    one, two = f"{topic}.one", f"{topic}.two"
    guarded.create_topics(one, two)
    every = {"Read", "Write", "Create", "Delete", "Alter", "Describe", "DescribeConfigs", "AlterConfigs"}
    reads, nothing = {"Read", "Describe"}, set()
    table = [
        ([Acl(user, "Read", "Topic", one)], reads, nothing),
        ([Acl(user, "Read", "Topic", topic)], nothing, nothing),
        ([Acl(user, "Read", "Topic", topic, prefixed=True)], reads, reads),
        ([Acl(user, "Read", "Topic", one, prefixed=True)], reads, nothing),
        ([Acl(user, "Read", "Topic", "*")], reads, reads),
        ([Acl(user, "Read", "Topic", "*", prefixed=True)], nothing, nothing),
        ([Acl(user, "Read", "Group", one)], nothing, nothing),
        ([Acl("*", "Read", "Topic", one)], reads, nothing),
        ([Acl(user.upper(), "Read", "Topic", one)], nothing, nothing),
        (
            [Acl(user, "Read", "Topic", one, host="127.0.0.1"), Acl(user, "Read", "Topic", two, host="127.0.0.2")],
            reads,
            nothing,
        ),
        ([Acl(user, "All", "Topic", one), Acl(user, "Create", "Topic", two)], every, nothing),
        ([Acl(user, "All", "Topic"), Acl(user, "Read", "Topic", one, allow=False)], every - {"Read"}, every),
        ([Acl(user, "All", "Topic", one), Acl("*", "All", "Topic", topic, True, allow=False)], nothing, nothing),
        (
            [Acl(user, "Alter", "Topic"), Acl(user, "AlterConfigs", "Topic", two)],
            {"Alter", "Describe"},
            {"Alter", "Describe", "AlterConfigs", "DescribeConfigs"},
        ),
    ]
    for acls, *expected in table:
        guarded.add(*acls)
        assert [operations(guarded, user, name) for name in (one, two)] == expected, acls
        assert operations(guarded, ADMIN, one) == every
        guarded.remove(*acls)


def test_a_request_is_served_for_what_is_allowed_and_refused_for_the_rest(guarded: Guarded, user: str, topic: str):
    own, other = f"{topic}-own", f"{topic}-other"
    guarded.create_topics(own, other)
    guarded.add(Acl(user, "All", "Topic", own), Acl(user, "Read", "Group", topic))
    call, both = guarded.side(user).call, (other, own)

    def codes(items: list[dict]) -> dict[str, set[int]]:
        return {item["name"]: error_codes(item) for item in items}

    data = [{"name": name, "partition_data": [{"records": batches.build([b"one"])}]} for name in both]
    places = [{"name": name, "partitions": [{"committed_offset": 1}]} for name in both]
    ends = [{"name": name, "partitions": [{"timestamp": -1}]} for name in both]
    expected = {own: set(), other: {DENIED}}
    assert codes(call("Produce", 9, {"acks": -1, "timeout_ms": 9000, "topic_data": data})["responses"]) == expected
    assert codes(call("ListOffsets", 7, {"replica_id": -1, "topics": ends})["topics"]) == expected
    assert codes(call("OffsetCommit", 8, {"group_id": topic, "topics": places})["topics"]) == expected
    ended = guarded.admin("ListOffsets", 7, replica_id=-1, topics=ends)["topics"]
    assert {each["name"]: each["partitions"][0]["offset"] for each in ended} == {own: 1, other: 0}
    assert codes(guarded.admin("OffsetFetch", 7, group_id=topic, topics=None)["topics"]) == {own: set()}

    guarded.admin("OffsetCommit", 8, group_id=topic, topics=places)
    assert codes(call("OffsetFetch", 7, {"group_id": topic, "topics": None})["topics"]) == {own: set()}
    assert codes(call("Metadata", 12, {"topics": None})["topics"]) == {own: set()}
    page = call("DescribeTopicPartitions", 0, {"response_partition_limit": 1})
    assert (codes(page["topics"]), page["next_cursor"]) == ({own: set()}, None)
    assert [group["group_id"] for group in call("ListGroups", 4, {})["groups"]] == [topic]


def test_a_missing_topic_is_made_only_for_whoever_may_create_it(guarded: Guarded, user: str, topic: str):
    def asked() -> set[int]:
        return error_codes(guarded.side(user).call("Metadata", 12, {"topics": [{"name": topic}]}))

    guarded.add(Acl(user, "Write", "Topic", topic))
    assert asked() == {DENIED}
    guarded.add(Acl(user, "Create", "Topic", topic, prefixed=True))
    wait_for_value("the new topic", asked, set())

    wanted = [{"name": f"{topic}-more", "num_partitions": 1, "replication_factor": 1}]
    [made] = guarded.side(user).call("CreateTopics", 7, {"topics": wanted, "timeout_ms": 9000})["topics"]
    assert (made["error_code"], made["topic_config_error_code"], made["configs"]) == (0, DENIED, [])


def test_a_fetch_session_loses_a_topic_with_the_right_to_it(guarded: Guarded, user: str, topic: str):
    guarded.create_topics(topic)
    guarded.add(right := Acl(user, "Read", "Topic", topic))
    opened = guarded.side(user).call("Fetch", 12, rules.fetch(Target(topic, uuid.uuid4()), 12) | {"session_epoch": 0})
    assert not error_codes(opened)
    guarded.remove(right)
    librdkafka.write(guarded.address, topic, [b"private"], guarded.login(ADMIN))
    reply = guarded.side(user).call("Fetch", 12, {"session_id": opened["session_id"], "session_epoch": 1})
    assert error_codes(reply) == {DENIED}
    assert "private" not in str(reply)


def test_filters_select_as_kafkas_do(guarded: Guarded, user: str, topic: str):
    literal, prefixed = Acl(user, "Read", "Topic", topic), Acl(user, "Write", "Topic", topic[:9], prefixed=True)
    wild, denial = Acl(user, "Read", "Topic"), Acl(user, "Read", "Group", topic, allow=False, host="127.0.0.2")
    acls = [literal, prefixed, wild, denial]
    guarded.add(*acls, literal)

    def selected(**fields: object) -> list[Acl]:
        reply = guarded.admin("DescribeAcls", 3, **ANY_ACL_FILTER | {"principal_filter": f"User:{user}"} | fields)
        found = [(each["resource_type"], each["resource_name"]) for each in reply["resources"] for _ in each["acls"]]
        chosen = [acl for acl in acls if (acl.creation()["resource_type"], acl.name) in found]
        assert len(chosen) == len(found)
        return chosen

    assert selected() == acls
    assert selected(resource_name_filter=topic) == [literal, denial]
    assert selected(resource_name_filter=topic, resource_type_filter=2, pattern_type_filter=2) == acls[:3]
    assert selected(pattern_type_filter=4) == selected(operation=OPERATIONS["Write"]) == [prefixed]
    assert selected(permission_type=2) == selected(host_filter="127.0.0.2") == [denial]
    assert selected(operation=OPERATIONS["All"]) == []
    guarded.remove(wild)
    assert selected() == [literal, prefixed, denial]


def test_a_malformed_acl_is_refused_and_its_neighbour_is_kept(guarded: Guarded, user: str, topic: str):
    good = Acl(user, "Read", "Topic", topic)
    faults = [{"principal": user}, {"resource_name": ""}, {"resource_type": 4}]
    if not guarded.node.is_kafka:
        faults += [{"operation": 1}, {"operation": 99}, {"resource_pattern_type": 2}, {"host": "localhost"}]
    reply = guarded.side().call("CreateAcls", 3, {"creations": [good.creation() | fault for fault in [*faults, {}]]})
    assert [result["error_code"] for result in reply["results"]] == [INVALID_REQUEST] * len(faults) + [0]
    guarded.remove(good)


def test_kafkas_tool_grants_what_a_transactional_producer_and_a_consumer_need(guarded: Guarded, user: str, topic: str):
    def tool(*words: str) -> str:
        login = ("--bootstrap-server", guarded.address, "--command-config", guarded.command_config(ADMIN))
        return programs.run(programs.KAFKA, "acls", *login, *words).stdout

    guarded.create_topics(topic)
    with pytest.raises(KafkaException) as refusal:
        librdkafka.write(guarded.address, topic, [b"one"], guarded.login(user) | {"enable.idempotence": False})
    assert refusal.value.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED

    resources = ("--topic", topic, "--group", topic, "--transactional-id", topic)
    tool("--add", "--allow-principal", f"User:{user}", "--producer", "--consumer", *resources)
    guarded.settle()
    assert f"principal=User:{user}, host=*, operation=WRITE, permissionType=ALLOW" in tool("--list", "--topic", topic)
    producer = librdkafka.new_producer(guarded.address, guarded.login(user) | {"transactional.id": topic})
    producer.init_transactions(DEADLINE_SECONDS)
    producer.begin_transaction()
    librdkafka.deliver(producer, topic, [b"two"])
    producer.commit_transaction(DEADLINE_SECONDS)
    with closing(librdkafka.new_consumer(guarded.address, guarded.login(user) | {"group.id": topic})) as consumer:
        consumer.subscribe([topic])
        assert librdkafka.take(consumer, 1)[0].value() == b"two"
        consumer.commit(asynchronous=False)


@pytest.mark.skidway_only
def test_a_members_pattern_follows_what_it_may_see(guarded: Guarded, user: str, topic: str):
    own, later = f"{topic}-own", f"{topic}-later"
    guarded.create_topics(own, later)
    for name in (own, later):
        librdkafka.write(guarded.address, name, [name.encode()], guarded.login(ADMIN))
    guarded.add(Acl(user, "Read", "Group", topic), Acl(user, "Read", "Topic", own))
    settings = guarded.login(user) | {"group.id": topic, "group.protocol": "consumer"}
    with closing(librdkafka.new_consumer(guarded.address, settings)) as consumer:
        consumer.subscribe([f"^{topic}-.*"])
        assert librdkafka.take(consumer, 1)[0].topic() == own
        described = guarded.side(user).call("ConsumerGroupDescribe", 1, {"group_ids": [topic]})
        assert own in str(described)
        assert later not in str(described)
        guarded.add(Acl(user, "Read", "Topic", later))
        assert librdkafka.take(consumer, 1)[0].topic() == later


@pytest.mark.skidway_only
def test_a_topic_that_one_member_may_not_see_goes_wholly_to_another(guarded: Guarded, user: str, topic: str):
    partitions = 4
    guarded.admin("CreateTopics", 7, topics=[{"name": topic, "num_partitions": partitions, "replication_factor": -1}])
    guarded.add(Acl(user, "Read", "Group", topic))
    states = {name: {"member_epoch": 0, "topic_partitions": []} for name in (user, ADMIN)}

    def shares() -> list[int]:
        for name, state in states.items():
            fixed = {"group_id": topic, "member_id": name, "rebalance_timeout_ms": 60_000}
            beat = fixed | state | {"subscribed_topic_regex": topic}
            reply = guarded.side(name).call("ConsumerGroupHeartbeat", 1, beat)
            if not reply["error_code"]:
                state.update(reply["assignment"], member_epoch=reply["member_epoch"])
        return [sum(len(each["partitions"]) for each in state["topic_partitions"]) for state in states.values()]

    def settles_at(wanted: list[int]) -> None:
        wait_for_value("the members' shares", lambda: [shares() for _ in range(4)], [wanted] * 4)

    settles_at([0, partitions])
    guarded.add(Acl(user, "Describe", "Topic", topic))
    settles_at([partitions // 2] * 2)
    guarded.add(Acl(user, "Describe", "Topic", topic, allow=False))
    settles_at([0, partitions])


@pytest.mark.skidway_only
def test_the_command_adds_lists_and_removes(guarded: Guarded, user: str, topic: str):
    def listed(*words: str) -> set[tuple[str, ...]]:
        rows = json.loads(guarded.cli(ADMIN, "acl", "list", "--principal", user, *words, "--format", "json"))
        return {(row["permission"], row["operation"], row["resource_type"], row["name"]) for row in rows}

    assert "TOPIC_AUTHORIZATION_FAILED" in guarded.cli(user, "topic", "create", topic, status=1)
    assert "is not allowed Describe on Cluster" in guarded.cli(user, "acl", "list", status=1)
    added = guarded.cli(ADMIN, "acl", "add", "--allow", user, "--producer", "--topic", topic[:20], "--prefixed")
    assert "Added 3 ACLs" in added
    guarded.cli(ADMIN, "acl", "add", "--deny", f"User:{user}", "-o", "read,DELETE", "--job", "*")
    guarded.cli(user, "topic", "create", topic)
    guarded.cli(user, "topic", "produce", topic, stdin="one\n")
    assert "TOPIC_AUTHORIZATION_FAILED" in guarded.cli(user, "topic", "consume", topic, "--from", "start", status=1)
    writes = {("Allow", operation, "Topic", topic[:20]) for operation in ("Write", "Describe", "Create")}
    denials = {("Deny", operation, "Group", "skidway-job-") for operation in ("Read", "Delete")}
    assert (listed(), listed("--topic", topic), listed("--job", "any")) == (writes | denials, writes, denials)

    guarded.cli(ADMIN, "acl", "remove", "--allow", user, "--dry-run")
    assert "--prefixed" in guarded.cli(ADMIN, "acl", "remove", "--topic", topic[:20], status=1)
    assert listed() == writes | denials
    guarded.cli(ADMIN, "acl", "remove", "--allow", user)
    assert listed() == denials

    misuses = {
        "add --topic a -o read": "--allow or --deny",
        "add --allow a -o read": "name a resource",
        "add --allow a --topic a": "--operation",
        "add --allow a --group a -o write": "for a Group",
        "add --allow a --topic a* -o read": "--prefixed",
        "add --allow a --topic a -o read --host example": "IP address",
        "add --allow a --topic a -o eat": "none of All,Read",
        "remove -o read": "name a user",
    }
    for words, cause in misuses.items():
        assert cause in guarded.cli(ADMIN, "acl", *words.split(), status=2), words


@pytest.mark.skidway_only
def test_the_two_roles_are_enough_for_the_everyday_commands(guarded: Guarded, user: str, topic: str):
    guarded.cli(ADMIN, "acl", "add", "--allow", user, "--producer", "--consumer", "-t", topic, "-g", topic)
    guarded.cli(user, "topic", "produce", topic, stdin="one\n")
    assert guarded.cli(user, "topic", "consume", topic, "--from", "start", "--group", topic, "-n", 1) == "one\n"
    for words in (["topic", "list"], ["topic", "describe", topic], ["group", "list"], ["group", "describe", topic]):
        assert topic in guarded.cli(user, *words)
    guarded.cli(user, "group", "seek", topic, "--to", "start")
    for noun in ("topic", "group"):
        assert "AUTHORIZATION_FAILED" in guarded.cli(user, noun, "delete", topic, status=1)


@pytest.mark.skidway_only
def test_denials_and_changes_are_logged_and_a_name_forges_no_line(guarded: Guarded, user: str, topic: str):
    guarded.create_topics(topic)
    guarded.add(Acl(user, "Read", "Topic", topic))
    guarded.side(user).call("DeleteGroups", 2, {"groups_names": [f"{topic}\nforged"]})
    lines = [line.partition("audit: ")[2] for line in guarded.node.log().splitlines() if topic in line]
    by_admin = 'principal="User:admin" host=127.0.0.1'
    assert list(filter(None, lines)) == [
        f'created topic "{topic}" {by_admin}',
        f'added the ACL Allow "User:{user}" from "*" Read on Literal Topic "{topic}" {by_admin}',
        f'denied Delete on Group "{topic}\\nforged" principal="User:{user}" host=127.0.0.1 request="DeleteGroups"',
    ]

    before = guarded.node.log().count("\n")
    guarded.side(user).call("DeleteGroups", 2, {"groups_names": [f"flood-{number}" for number in range(5000)]})
    assert guarded.node.log().count("\n") - before < 2500
    assert "denials are not logged" in guarded.node.log()


@pytest.mark.skidway_only
def test_without_an_authorizer_no_acl_is_taken(node: Node):
    refusal = node.cli("acl", "add", "--deny", "*", "-o", "all", "--topic", "*", status=1).stderr
    assert "authorizer.class.name" in refusal
    assert "SECURITY_DISABLED" in refusal


@pytest.mark.skidway_only
def test_acls_hold_on_every_node_and_after_snapshots_and_a_restart(new_cluster, topic: str):
    settings = {"allow.everyone.if.no.acl.found": "true", "metadata.log.max.records.between.snapshots": 2}
    cluster = new_cluster(3, settings | {"authorizer.class.name": AUTHORIZER, "cluster.max.acls": 1}).start()
    for name in (topic, "open"):
        cluster[1].cli("topic", "create", name)
    # Any ACL on a resource closes it to those whom none allows.
    cluster[2].cli("acl", "add", "--allow", "ann", "-o", "read", "--topic", topic)
    assert "cluster.max.acls" in cluster[2].cli("acl", "add", "--allow", "bob", "-o", "all", "-t", "a", status=1).stderr

    def seen() -> list[list[str]]:
        return [[each["name"] for each in node.cli_json("topic", "list")] for node in cluster]

    assert seen() == [["open"]] * 3
    for node in cluster:
        node.kill()
    cluster.start()
    assert seen() == [["open"]] * 3
    cluster[1].stop()
    del cluster[1].settings["authorizer.class.name"]
    cluster[1].start()
    wait_until("a warning", lambda: "this node enforces none of them" in cluster[1].log())
    cluster[3].cli("acl", "remove", "--topic", topic)
    wait_until("the topic to be open again", lambda: all(topic in names for names in seen()))
