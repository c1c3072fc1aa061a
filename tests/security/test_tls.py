"""Certificates: who gets in, under which name, and what happens when the files change."""

import json
import ssl
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import programs
from harness.certificates import Authority, Identity
from harness.node import Node
from harness.ports import reserve_address
from harness.secured import secure, write_properties
from harness.waiting import wait_until
from harness.wire import Connection, Error

pytestmark = pytest.mark.skidway_only


def connect(address: str, context: ssl.SSLContext) -> Connection:
    connection = Connection(address)
    connection.socket = context.wrap_socket(connection.socket, server_hostname="127.0.0.1")
    return connection


def is_served(address: str, context: ssl.SSLContext) -> bool:
    try:
        with connect(address, context) as connection:
            return connection.call("ApiVersions", 0).error_code == Error.NONE
    except (ssl.SSLError, ConnectionError):
        return False


def shows(address: str, context: ssl.SSLContext, identity: Identity) -> bool:
    with connect(address, context) as connection:
        return connection.socket.getpeercert(True) == ssl.PEM_cert_to_DER_cert(identity.certificate.read_text())


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_only_a_certificate_from_the_authority_gets_in(listeners, authority: Authority, tmp_path: Path, version):
    cases = [(authority.issue("member"), True), (Authority(tmp_path).issue("member"), False), (None, False)]
    for shown, served in cases:
        context = authority.context(shown)
        context.minimum_version = context.maximum_version = version
        assert is_served(listeners["SSL"], context) == served


@pytest.mark.parametrize(
    ("rules", "principal"),
    [("DEFAULT", r"User:CN=Zoë,OU=Data\, EU,C=NL"), (r"RULE:^CN=(.*?),OU=Data.*$/$1/L", "User:zoë")],
)
def test_the_subject_is_the_principal(new_node, authority: Authority, held: ExitStack, rules: str, principal: str):
    node = new_node()
    address = secure(node, authority, held, settings={"listener.name.ssl.ssl.principal.mapping.rules": rules})["SSL"]
    node.start()
    own = authority.issue("zoe", "/C=NL/OU=Data, EU/CN=Zoë")
    client = {"security.protocol": "SSL", "ssl.ca.location": authority.certificate}
    file = write_properties(own.key.with_suffix(".properties"), client | {"ssl.keystore.location": own.keystore})
    programs.run(node.program, "user", "create", "new", "-b", address, "--command-config", file, stdin="password")
    assert f"principal={json.dumps(principal, ensure_ascii=False)} " in node.log()
    assert is_served(address, authority.context(authority.issue("unmatched"))) == (rules == "DEFAULT")


def test_changed_files_are_taken_up_and_bad_ones_are_not(new_node, authority: Authority, held: ExitStack, tmp_path):
    first, second, other = authority.issue("first"), authority.issue("second", kind="rsa"), Authority(tmp_path)
    key, certificate, trusted = (tmp_path / name for name in ("key", "certificate", "trusted"))

    def put(path: Path, source: Path) -> None:
        (tmp_path / "new").write_text(source.read_text())
        (tmp_path / "new").replace(path)

    for path, source in {key: first.key, certificate: first.certificate, trusted: authority.certificate}.items():
        put(path, source)
    files = {"keystore": "", "key": key, "certificate": certificate, "truststore": trusted}
    settings = {f"ssl.{name}.location": path for name, path in files.items()} | {"ssl.reload.interval.ms": 20}
    node = new_node()
    address = secure(node, authority, held, settings=settings)["SSL"]
    node.start()
    member, newcomer = authority.context(authority.issue("member")), authority.context(other.issue("newcomer"))
    lasting = held.enter_context(connect(address, member))
    ports = [address, node.address, node.http]

    put(key, second.key)
    wait_until("the complaint", lambda: "the private key does not belong to the first certificate" in node.log())
    assert all(shows(port, member, first) for port in ports)
    put(certificate, second.certificate)
    wait_until("the new certificate", lambda: all(shows(port, member, second) for port in ports))

    assert not is_served(address, newcomer)
    put(trusted, other.certificate)
    wait_until("the new authority", lambda: is_served(address, newcomer))
    assert not is_served(address, member)
    assert lasting.call("ApiVersions", 0).error_code == Error.NONE


def test_pem_text_may_stand_in_the_settings(new_node, authority: Authority, held: ExitStack):
    own, node = authority.issue("inline"), new_node()
    texts = {"key": own.key, "certificate.chain": own.certificate}
    settings = {
        f"listener.name.ssl.ssl.keystore.{name}": path.read_text().replace("\n", " \\\n")
        for name, path in texts.items()
    }
    address = secure(node, authority, held, settings=settings)["SSL"]
    node.start()
    assert shows(address, authority.context(own), own)
    assert not shows(node.address, authority.context(), own)


def test_files_that_cannot_work_stop_a_node_from_starting(new_node, authority: Authority, held: ExitStack, tmp_path):
    own, encrypted = authority.issue("unusable"), tmp_path / "encrypted.key"
    programs.run("openssl", "pkey", "-in", own.key, "-aes256", "-passout", "pass:word", "-out", encrypted)
    cases = {
        "cannot read": {"ssl.keystore.location": tmp_path / "absent"},
        "holds no PEM private key": {"ssl.keystore.location": own.certificate},
        "holds no PEM certificate": {"ssl.truststore.location": own.key},
        "is encrypted": {"ssl.keystore.location": own.certificate, "ssl.key.location": encrypted},
        "is neither DEFAULT nor RULE": {"ssl.principal.mapping.rules": "CN"},
    }
    node: Node = new_node()
    for cause, settings in cases.items():
        secure(node, authority, held, settings=settings)
        assert cause in programs.run(*node.command(), status=1).stderr


def test_a_listener_that_only_requests_a_certificate_serves_those_without(new_node, authority, held: ExitStack):
    node, address = new_node(), reserve_address(held)
    node.settings = {
        "listeners": f"PLAINTEXT://{node.address},SSL://{address}",
        "ssl.keystore.location": authority.issue("lenient").keystore,
        "ssl.truststore.location": authority.certificate,
        "ssl.client.auth": "requested",
        "ssl.enabled.protocols": "TLSv1.3",
    }
    node.start()
    context = authority.context()
    assert is_served(address, context)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    assert not is_served(address, context)
