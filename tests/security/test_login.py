"""What a connection may do before it has logged in, request by request."""

import struct
from collections.abc import Callable
from contextlib import ExitStack

import pytest

from harness import librdkafka
from harness.certificates import Authority
from harness.node import Node
from harness.secured import MECHANISMS, PASSWORDS, librdkafka_login, secure
from harness.waiting import wait_until
from harness.wire import MESSAGES, Connection, Error, frame

pytestmark = pytest.mark.skidway_only

UNSUPPORTED_SASL_MECHANISM, ILLEGAL_SASL_STATE, SASL_AUTHENTICATION_FAILED = 33, 34, 58
PAULA = f"\0paula\0{PASSWORDS['paula']}".encode()


def is_closed(connection: Connection) -> bool:
    try:
        connection.call("ApiVersions", 0)
    except ConnectionError:
        return True
    return False


@pytest.fixture
def connect(listeners: dict[str, str], held: ExitStack) -> Callable[..., Connection]:
    def connected(mechanism: str = "", version: int = 1) -> Connection:
        connection = held.enter_context(Connection(listeners["SASL_PLAINTEXT"]))
        if mechanism:
            assert connection.call("SaslHandshake", version, mechanism=mechanism).error_code == Error.NONE
        return connection

    return connected


def test_no_other_request_is_served_before_or_during_a_login(connect):
    served = {api.api_key: api.max_version for api in connect().call("ApiVersions", 0).api_keys}
    allowed = {MESSAGES[f"{api}Request"].API_KEY for api in ("ApiVersions", "SaslHandshake", "SaslAuthenticate")}
    assert len(served.keys() - allowed) > 40
    for key in served.keys() - allowed:
        for connection in (connect(), connect("PLAIN")):
            connection.socket.sendall(frame(struct.pack(">hhih", key, served[key], 1, -1) + bytes(64)))
            assert connection.closes_unanswered(), key
    for connection in (connect(), connect("PLAIN")):
        connection.send("Metadata", 12, topics=None)
        assert connection.closes_unanswered()


@pytest.mark.parametrize("version", [0, 1, 2])
def test_requests_may_follow_a_login_at_once_but_a_second_login_may_not(connect, version: int):
    connection = connect("PLAIN")
    connection.send("SaslAuthenticate", version, auth_bytes=PAULA)
    connection.send("Metadata", 12, topics=[])
    assert connection.receive().error_code == Error.NONE
    assert connection.receive().brokers
    assert connection.call("SaslHandshake", 1, mechanism="PLAIN").error_code == ILLEGAL_SASL_STATE
    assert connection.call("SaslAuthenticate", version, auth_bytes=PAULA).error_code == ILLEGAL_SASL_STATE


def test_bare_messages_follow_the_first_version_of_the_handshake(connect):
    right, wrong = connect("PLAIN", 0), connect("PLAIN", 0)
    right.socket.sendall(frame(PAULA))
    wrong.socket.sendall(frame(PAULA + b"x"))
    assert right.receive_frame() == b""
    assert right.call("Metadata", 12, topics=[]).brokers
    assert wrong.closes_unanswered()


def test_an_unknown_mechanism_is_told_the_known_ones(connect):
    connection = connect()
    reply = connection.call("SaslHandshake", 1, mechanism="GSSAPI")
    assert (reply.error_code, reply.mechanisms) == (UNSUPPORTED_SASL_MECHANISM, MECHANISMS)
    assert connection.closes_unanswered()


@pytest.mark.parametrize(
    ("mechanism", "message"),
    [
        ("PLAIN", b""),
        ("PLAIN", b"\0nobody\0"),
        ("PLAIN", b"\0paula\0"),
        ("PLAIN", b"admin" + PAULA),
        ("PLAIN", f"\0node\0{PASSWORDS['node']}".encode()),
        ("PLAIN", b"\xff\0\xff\0\xff"),
        ("SCRAM-SHA-256", b"n,,"),
        ("SCRAM-SHA-256", b"n,a=other,n=admin,r=x"),
        ("SCRAM-SHA-512", b"p=tls-unique,,n=admin,r=x"),
    ],
)
def test_a_bad_message_is_refused_and_ends_the_connection(connect, mechanism: str, message: bytes):
    connection = connect(mechanism)
    assert connection.call("SaslAuthenticate", 2, auth_bytes=message).error_code == SASL_AUTHENTICATION_FAILED
    assert connection.closes_unanswered()


def test_an_unknown_scram_user_is_challenged_and_refused_like_a_known_one(connect):
    def attempt(user: str) -> tuple[str, str]:
        connection = connect("SCRAM-SHA-256")
        challenge = connection.call("SaslAuthenticate", 2, auth_bytes=f"n,,n={user},r=x".encode()).auth_bytes
        nonce, salting = bytes(challenge).decode().split(",", 1)
        reply = connection.call("SaslAuthenticate", 2, auth_bytes=f"c=biws,{nonce},p={'A' * 43}=".encode())
        assert reply.error_code == SASL_AUTHENTICATION_FAILED
        return salting, reply.error_message

    known, unknown = attempt("admin"), attempt("nobody")
    assert (len(known[0]), known[1]) == (len(unknown[0]), unknown[1])
    assert attempt("nobody") == unknown


def test_a_large_frame_is_refused_before_a_login_and_taken_after_it(connect, secured: Node):
    stranger, user = connect(), connect("PLAIN")
    stranger.socket.sendall(struct.pack(">i", 16385))
    assert stranger.closes_unanswered()
    wait_until("the reason", lambda: "16385 bytes is above sasl.server.max.receive.size" in secured.log())
    user.call("SaslAuthenticate", 2, auth_bytes=PAULA)
    topics = [{"name": f"{number:0>100}"} for number in range(500)]
    assert len(user.call("Metadata", 12, topics=topics, allow_auto_topic_creation=False).topics) == 500


def test_a_connection_that_does_not_log_in_is_closed(new_node, authority: Authority, held: ExitStack):
    node = new_node()
    addresses = secure(node, authority, held, settings={"connection.authentication.timeout.ms": 2000})
    node.start()
    silent = [held.enter_context(Connection(address)) for address in addresses.values()]
    with Connection(addresses["SASL_PLAINTEXT"]) as chatty:
        wait_until("requests not to extend the deadline", lambda: is_closed(chatty))
    assert all(connection.closes_unanswered() for connection in silent)
    wait_until("each to be logged", lambda: node.log().count("connection.authentication.timeout.ms") >= 4)


def test_a_login_expires_and_its_client_logs_in_again(new_node, authority: Authority, held: ExitStack):
    node = new_node()
    address = secure(node, authority, held, settings={"connections.max.reauth.ms": 1000})["SASL_PLAINTEXT"]
    node.start()
    login = librdkafka_login(authority, "PLAIN") | librdkafka.QUICK_RETRIES
    producer = librdkafka.new_producer(node.address, login | {"enable.idempotence": True})
    librdkafka.deliver(producer, "t", [b"before"])
    with Connection(address) as connection:
        connection.call("SaslHandshake", 1, mechanism="PLAIN")
        assert connection.call("SaslAuthenticate", 2, auth_bytes=PAULA).error_code == Error.NONE
        wait_until("the login to expire", lambda: is_closed(connection))
    assert [message.offset() for message in librdkafka.deliver(producer, "t", [b"after"])] == [1]
