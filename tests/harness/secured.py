"""Nodes with TLS and SASL, and the settings that their clients need."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from harness.certificates import Authority
from harness.node import Node, Settings
from harness.ports import reserve_address

MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
# Every password ends with this, so that one search finds any of them.
SECRET = "s3cret"
# `admin` is the first SCRAM user, `paula` a PLAIN user, and `node` the login of one node to another.
PASSWORDS = {user: f"{user}-{SECRET}" for user in ("admin", "paula", "node")}


def jaas(mechanism: str, **options: str) -> str:
    module = "plain.PlainLoginModule" if mechanism == "PLAIN" else "scram.ScramLoginModule"
    pairs = " ".join(f'{name}="{value}"' for name, value in options.items())
    return f"org.apache.kafka.common.security.{module} required {pairs};"


def write_properties(path: Path, settings: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path


def user_of(mechanism: str) -> str:
    return "paula" if mechanism == "PLAIN" else "admin"


def java_login(authority: Authority, mechanism: str, user: str = "", password: str = "") -> dict[str, object]:
    user = user or user_of(mechanism)
    return {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": mechanism,
        "sasl.jaas.config": jaas(mechanism, username=user, password=password or PASSWORDS[user]),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": authority.certificate,
    }


def librdkafka_login(authority: Authority, mechanism: str, user: str = "", password: str = "") -> dict[str, object]:
    user = user or user_of(mechanism)
    return {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": mechanism,
        "sasl.username": user,
        "sasl.password": password or PASSWORDS[user],
        "ssl.ca.location": str(authority.certificate),
    }


def secure(
    node: Node, authority: Authority, held: ExitStack, peers: str = "SSL", settings: Settings | None = None
) -> dict[str, str]:
    """Gives a node a listener of each secured protocol, and returns their addresses. `node.cli` logs in as `admin`.

    The settings go into a file, because a node's command line is in its log.
    """
    folder = node.log_file.parent
    addresses = {"SASL_SSL": node.address, "SASL_PLAINTEXT": reserve_address(held), "SSL": reserve_address(held)}
    own = {
        "listeners": ",".join(f"{name}://{address}" for name, address in addresses.items()),
        "listener.security.protocol.map": f"CONTROLLER:{peers}",
        "ssl.keystore.location": authority.issue(f"node-{node.id}", "/CN=node").keystore,
        "ssl.truststore.location": authority.certificate,
        "ssl.client.auth": "required",
        "sasl.jaas.config": jaas("PLAIN", user_paula=PASSWORDS["paula"]),
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": jaas(
            "SCRAM", username="admin", password=PASSWORDS["admin"]
        ),
        "listener.name.controller.plain.sasl.jaas.config": jaas("PLAIN", username="node", password=PASSWORDS["node"]),
    }
    node.flags = ["--config", str(write_properties(folder / "server.properties", own | dict(settings or {})))]
    node.command_config = write_properties(folder / "admin.properties", java_login(authority, "SCRAM-SHA-512"))
    node.https = authority.context()
    return addresses
