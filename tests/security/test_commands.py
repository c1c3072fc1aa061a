"""The commands over TLS and SASL, `skidway user`, and that no secret is shown anywhere."""

import base64
import http.client
import json
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from subprocess import CompletedProcess

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource

from harness import programs
from harness.certificates import Authority
from harness.node import Node
from harness.secured import MECHANISMS, PASSWORDS, SECRET, java_login, librdkafka_login, secure, write_properties
from harness.terminal import Terminal
from harness.waiting import wait_until
from harness.wire import Connection

pytestmark = pytest.mark.skidway_only

Run = Callable[..., CompletedProcess[str]]


@pytest.fixture
def run(secured: Node, tmp_path: Path) -> Run:
    def run_with(
        settings: dict[str, object], command: str, status: int = 0, address: str = ""
    ) -> CompletedProcess[str]:
        flags = ["-b", address or secured.address, "--command-config", write_properties(tmp_path / "client", settings)]
        done = programs.run(secured.program, *command.split(), *flags, status=status)
        assert SECRET not in done.stdout + done.stderr
        return done

    return run_with


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("login", [java_login, librdkafka_login])
def test_a_file_in_either_dialect_serves_kafka_and_http(run: Run, authority: Authority, login, mechanism: str):
    assert "admin" in run(login(authority, mechanism), "user list").stdout
    assert json.loads(run(login(authority, mechanism), "job list --format json").stdout) == []


def test_records_and_queries_pass_through(secured: Node, topic: str):
    lines = "".join(f"{number}\n" for number in range(20_000))
    secured.cli("topic", "produce", topic, stdin=lines)
    assert secured.cli("topic", "consume", topic, "-o", "start:end").stdout == lines
    options = f"'connector'='kafka', 'topic'='{topic}', 'format'='csv', 'scan.startup.mode'='earliest-offset'"
    script = f"CREATE TABLE t (n INT) WITH ({options}, 'scan.bounded.mode'='latest-offset'); SELECT n * 2 FROM t;"
    assert "39998" in secured.cli("sql", stdin=script).stdout


def test_each_mistake_is_named(run: Run, listeners, authority: Authority, tmp_path: Path):
    right, host = java_login(authority, "PLAIN"), listeners["SASL_SSL"].replace("127.0.0.1", "localhost")
    cases = [
        ({}, listeners["SASL_SSL"], "the listener uses TLS"),
        ({}, listeners["SASL_PLAINTEXT"], "needs a SASL login with PLAIN"),
        (right, listeners["SASL_PLAINTEXT"], "Does the listener use TLS?"),
        (right | {"security.protocol": "SSL"}, listeners["SSL"], "TLS failed"),
        (java_login(authority, "PLAIN", password=SECRET), "", "the user name or password is wrong"),
        (java_login(Authority(tmp_path, "other"), "PLAIN"), "", "UnknownIssuer"),
        (right, host, "not valid for name"),
        (right | {"ssl.truststore.type": "JKS"}, "", "only PEM"),
        (right | {"sasl.mechanism": "GSSAPI"}, "", "line 2: sasl.mechanism"),
        (right | {"sasl.jaas.config": f'PlainLoginModule required password="{SECRET};'}, "", "never closed"),
    ]
    for settings, address, cause in cases:
        assert cause in run(settings, "topic list", 1, address).stderr
    unchecked = {"ssl.endpoint.identification.algorithm": ""}
    run(right | unchecked, "topic list", 0, host)
    assert "UnknownIssuer" in run(cases[5][0] | unchecked, "topic list", 1, host).stderr


def test_a_profile_keeps_the_path_and_lends_it_to_no_other_address(secured: Node, tmp_path: Path):
    def skidway(*words: object, status: int = 0, **variables: str) -> CompletedProcess[str]:
        variables["XDG_CONFIG_HOME"] = str(tmp_path)
        return programs.run(secured.program, *words, status=status, env=variables)

    skidway("profile", "create", "safe", "-b", secured.address, "--command-config", secured.command_config, "--use")
    assert SECRET not in (tmp_path / "skidway/profiles.toml").read_text()
    skidway("job", "list")
    skidway("topic", "list", "-b", secured.address, status=1)
    skidway("topic", "list", "-b", secured.address, "--profile", "safe")
    skidway("topic", "list", "-b", secured.address, SKIDWAY_COMMAND_CONFIG=str(secured.command_config))
    skidway("profile", "set", "safe", "--command-config", "")
    skidway("topic", "list", status=1)


def test_a_user_is_created_changed_and_deleted(run: Run, secured: Node, authority: Authority):
    name = "zoë,=x"

    def opens(password: str) -> list[str]:
        def status(mechanism: str) -> int:
            file = write_properties(
                secured.log_file.with_name("user"), java_login(authority, mechanism, name, password)
            )
            flags = ["-b", secured.address, "--command-config", file]
            return programs.run(secured.program, "topic", "list", *flags, status=None).returncode

        return [mechanism for mechanism in MECHANISMS if status(mechanism) == 0]

    assert "password is empty" in secured.cli("user", "create", name, status=1).stderr
    secured.cli("user", "create", name, stdin="first wörd\n")
    assert opens("first wörd") == MECHANISMS[1:]
    assert "there already is" in secured.cli("user", "create", name, stdin="other", status=1).stderr
    secured.cli("user", "update", name, "--mechanism", "scram-sha-512", "--iterations", 5000, stdin="second")
    assert (opens("first wörd"), opens("second")) == ([], ["SCRAM-SHA-512"])
    secured.cli("user", "delete", name, "--dry-run")
    assert opens("second")
    secured.cli("user", "delete", name)
    assert not opens("second")
    assert "there is no user" in secured.cli("user", "delete", name, status=1).stderr


def test_a_terminal_is_asked_twice_for_a_password(secured: Node, topic: str):
    flags = ["-b", secured.address, "--command-config", secured.command_config]
    for second, status in (("other", 1), (SECRET, 0)):
        with Terminal(secured.program, "user", "create", topic, *flags) as terminal:
            for prompt, typed in (("Password for", SECRET), ("Once more", second)):
                terminal.expect(prompt)
                wait_until("echo to be off", lambda terminal=terminal: not terminal.echoes())
                terminal.press(f"{typed}\n")
            assert terminal.status() == status
            assert SECRET not in terminal.screen()


def test_bad_credentials_are_refused_with_kafkas_codes(node: Node, topic: str):
    unsupported, not_found, duplicate, unacceptable = 33, 91, 92, 93
    good = {"name": topic, "mechanism": 1, "iterations": 4096, "salt": b"salt", "salted_password": bytes(32)}
    cases = [
        ([good | {"mechanism": 0}], [], unsupported),
        ([good | {"iterations": 4095}], [], unacceptable),
        ([good | {"iterations": 16385}], [], unacceptable),
        ([good | {"name": ""}], [], unacceptable),
        ([good | {"salted_password": b""}], [], unacceptable),
        ([good, good], [], duplicate),
        ([good], [{"name": topic, "mechanism": 2}], not_found),
    ]
    with Connection(node.address) as connection:
        for upsertions, deletions, code in cases:
            reply = connection.call("AlterUserScramCredentials", 0, upsertions=upsertions, deletions=deletions)
            assert [result.error_code for result in reply.results] == [code]
        described = connection.call("DescribeUserScramCredentials", 0, users=[{"name": topic}])
        assert [result.error_code for result in described.results] == [not_found]


def test_the_first_user_is_made_only_while_there_is_none(new_node, authority: Authority, held: ExitStack):
    node = new_node({"metadata.log.max.records.between.snapshots": 2})
    secure(node, authority, held)
    node.start()
    node.command_config = write_properties(node.log_file.with_name("paula"), java_login(authority, "PLAIN"))
    for doomed, left in (("admin", ["other"]), ("other", ["admin"])):
        node.cli("user", "create", "other", stdin="password", status=None)
        node.cli("user", "delete", doomed)
        node.kill()
        assert [user["name"] for user in node.start().cli_json("user", "list")] == left


def test_no_secret_is_shown_or_stored(new_node, authority: Authority, held: ExitStack, monkeypatch):
    monkeypatch.setenv("SKIDWAY_LOG", "trace")
    own, node = authority.issue("hidden"), new_node()
    key_line = own.key.read_text().splitlines()[2]
    inline = {"ssl.keystore.location": own.certificate, "ssl.keystore.key": own.key.read_text().replace("\n", " ")}
    secure(node, authority, held, "SASL_SSL", inline | {"ssl.key.password": SECRET})
    node.start().cli("user", "create", "new", stdin=f"new-{SECRET}")
    mistyped = write_properties(node.log_file.with_name("mistyped"), java_login(authority, "PLAIN", SECRET, SECRET))
    programs.run(node.program, "topic", "list", "-b", node.address, "--command-config", mistyped, status=1)

    admin = AdminClient({"bootstrap.servers": node.address, **librdkafka_login(authority, "SCRAM-SHA-256")})
    [settings] = [each.result() for each in admin.describe_configs([ConfigResource("broker", "1")]).values()]
    for name in ("sasl.jaas.config", "ssl.keystore.key"):
        assert (settings[name].is_sensitive, settings[name].value) == (True, None)
    shown = [str([(each.value, [other.value for other in each.synonyms.values()]) for each in settings.values()])]
    shown.append(node.cli("cluster", "config", f"sasl.jaas.config={SECRET}", status=1).stderr)
    basic = {"Authorization": "Basic " + base64.b64encode(f"admin:{PASSWORDS['admin']}".encode()).decode()}
    for route in ("/metrics", "/api/v1/cluster"):
        with closing(http.client.HTTPSConnection(node.http, context=node.https)) as connection:
            connection.request("GET", route, headers=basic)
            response = connection.getresponse()
            assert response.status == 200
            shown.append(response.read().decode())
    node.stop()
    assert "authentication failed" in node.log()
    shown += [node.log(), (node.data_dir / "quorum/log").read_text(errors="replace")]
    assert [text for text in shown if SECRET in text or key_line in text] == []
