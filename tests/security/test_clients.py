"""Java, librdkafka and franz-go log in with each mechanism, and are told when their password is wrong."""

import random
from collections.abc import Callable
from pathlib import Path

import pytest
from confluent_kafka import KafkaError

from harness import librdkafka, programs
from harness.certificates import Authority
from harness.node import Node
from harness.secured import MECHANISMS, PASSWORDS, java_login, librdkafka_login, user_of, write_properties
from harness.waiting import wait_until

pytestmark = pytest.mark.skidway_only


def assert_round_trip(address: str, topic: str, settings: dict[str, object]) -> None:
    """The large values leave the log as file ranges, which TLS has to read piece by piece."""
    values = [random.Random(size).randbytes(size) for size in (1, 20_000, 65_536, 700_000)]
    librdkafka.write(address, topic, values, settings)
    with librdkafka.reader(address, topic, 1, settings) as consumer:
        assert [message.value() for message in librdkafka.take(consumer, len(values))] == values


@pytest.mark.parametrize("protocol", ["SASL_SSL", "SASL_PLAINTEXT"])
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_librdkafka(secured: Node, listeners, authority: Authority, topic: str, protocol: str, mechanism: str):
    secured.cli("topic", "create", topic)
    login = librdkafka_login(authority, mechanism) | {"security.protocol": protocol}
    assert_round_trip(listeners[protocol], topic, login)

    errors = []
    producer = librdkafka.new_producer(listeners[protocol], login | {"sasl.password": "no", "error_cb": errors.append})
    wait_until("the refusal", lambda: producer.poll(0) >= 0 and errors)
    assert errors[0].code() == KafkaError._AUTHENTICATION


def test_librdkafka_with_a_certificate(secured: Node, listeners, authority: Authority, topic: str):
    secured.cli("topic", "create", topic)
    own = authority.issue(topic, kind="rsa")
    files = {"ca": authority.certificate, "certificate": own.certificate, "key": own.key}
    settings = {f"ssl.{name}.location": str(path) for name, path in files.items()}
    assert_round_trip(listeners["SSL"], topic, {"security.protocol": "SSL", **settings})


def test_franz_go(build_go: Callable[[str], Path], secured: Node, authority: Authority, topic: str):
    program = build_go("secured")
    for mechanism in MECHANISMS:
        secured.cli("topic", "create", topic + mechanism)
        command = [program, secured.address, topic + mechanism, authority.certificate, mechanism, user_of(mechanism)]
        assert programs.run(*command, PASSWORDS[user_of(mechanism)]).stdout == f"{mechanism}\n"
        assert "SASL_AUTHENTICATION_FAILED" in programs.run(*command, "no", status=1).stderr


def test_java(kafka_classpath: str, secured: Node, listeners, authority: Authority, topic: str, tmp_path: Path):
    secured.cli("topic", "create", topic)
    common = {"bootstrap.servers": secured.address, "fetch.max.wait.ms": 10}
    keystore = {"ssl.keystore.type": "PEM", "ssl.keystore.location": authority.issue(topic).keystore}
    mutual = {"bootstrap.servers": listeners["SSL"], "security.protocol": "SSL", **keystore}
    right = [java_login(authority, mechanism) | common for mechanism in MECHANISMS]
    right.append(right[0] | mutual)
    wrong = [java_login(authority, mechanism, password="no") | common for mechanism in MECHANISMS]
    files = [str(write_properties(tmp_path / f"{at}.properties", each)) for at, each in enumerate(right + wrong)]
    logging = [f"-Dlog4j2.configurationFile={programs.KAFKA.parent}/lib/log4j2.properties", "-Dpeer.log=off"]
    source = programs.ROOT / "tests/clients/java/SecuredClient.java"
    printed = programs.run("java", *logging, "-cp", kafka_classpath, source, topic, *files).stdout
    assert printed.splitlines() == files[: len(right)] + ["SaslAuthenticationException"] * len(wrong)


def test_kafkas_tool_creates_a_user(kafka_classpath: str, secured: Node, authority: Authority, topic: str):
    tool = [programs.KAFKA, "configs", "--bootstrap-server", secured.address, "--command-config"]
    added = "SCRAM-SHA-256=[iterations=8192,password=from-java]"
    programs.run(*tool, secured.command_config, "--alter", "--user", topic, "--add-config", added)
    [user] = [each for each in secured.cli_json("user", "list") if each["name"] == topic]
    assert user["credentials"] == [{"mechanism": "SCRAM-SHA-256", "iterations": 8192}]
    assert_round_trip(secured.address, topic, librdkafka_login(authority, "SCRAM-SHA-256", topic, "from-java"))


def test_kcat_whose_older_librdkafka_repeats_its_nonce(require, secured: Node, authority: Authority):
    require("kcat")
    login = [f"-X{name}={value}" for name, value in librdkafka_login(authority, "SCRAM-SHA-256").items()]
    assert f"broker {secured.id} at" in programs.run("kcat", "-L", "-b", secured.address, *login).stdout
