"""A node with an authorizer, Skidway or Apache Kafka, and its users' ways in."""

import base64
import json
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from differential.schemas import Message, Schemas
from differential.side import Side, error_codes
from harness import api, programs
from harness.node import Node
from harness.ports import reserve_address
from harness.secured import jaas, write_properties

ADMIN = "admin"
AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
TYPES = {"Topic": 2, "Group": 3, "Cluster": 4, "TransactionalId": 5}
_OPERATIONS = "All Read Write Create Delete Alter Describe ClusterAction DescribeConfigs AlterConfigs IdempotentWrite"
OPERATIONS = {name: number for number, name in enumerate(_OPERATIONS.split(), 2)}


def password(user: str) -> str:
    return f"{user}-s3cret"


@dataclass(frozen=True)
class Acl:
    user: str
    operation: str
    resource: str
    name: str = "*"
    prefixed: bool = False
    allow: bool = True
    host: str = "*"

    def creation(self) -> Message:
        return {
            "resource_type": TYPES[self.resource],
            "resource_name": "kafka-cluster" if self.resource == "Cluster" else self.name,
            "resource_pattern_type": 4 if self.prefixed else 3,
            "principal": f"User:{self.user}",
            "host": self.host,
            "operation": OPERATIONS[self.operation],
            "permission_type": 3 if self.allow else 2,
        }

    def filter(self) -> Message:
        fields = self.creation()
        kept = {name: fields.pop(name) for name in ("operation", "permission_type")}
        fields["pattern_type"] = fields.pop("resource_pattern_type")
        return kept | {f"{name}_filter": value for name, value in fields.items()}


def all_but(user: str, denied: Iterable[tuple[str, str]]) -> list[Acl]:
    """Every right on everything, except for these operations on these types of resource."""
    return [*(Acl(user, "All", kind) for kind in TYPES), *(Acl(user, *right, allow=False) for right in denied)]


class Guarded:
    """The node's own address takes anonymous clients, and `address` those who log in. `admin` is a super user."""

    def __init__(self, node: Node, held: ExitStack, classpath: str, users: Iterable[str]) -> None:
        self.node = node
        self.address = reserve_address(held)
        self._held = held
        self._schemas = Schemas(classpath)
        self._sides: dict[str | None, Side] = {}
        logins = {f"user_{user}": password(user) for user in (ADMIN, *users)}
        module = jaas("PLAIN", username=ADMIN, password=password(ADMIN), **logins)
        node.settings = {
            "listeners": f"PLAINTEXT://{node.address},SASL_PLAINTEXT://{self.address},CONTROLLER://{node.peer}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,"
            "CONTROLLER:SASL_PLAINTEXT",
            "inter.broker.listener.name": "SASL_PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "sasl.mechanism.inter.broker.protocol": "PLAIN",
            "sasl.mechanism.controller.protocol": "PLAIN",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": module,
            "listener.name.controller.plain.sasl.jaas.config": module,
            "authorizer.class.name": AUTHORIZER,
            "super.users": f"User:{ADMIN}",
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.num.partitions": 1,
            **node.settings,
        }

    def start(self) -> "Guarded":
        self.node.start()
        self._sides.clear()
        return self

    def side(self, user: str | None = ADMIN) -> Side:
        """The user's connection. `None` is anonymous."""
        if user not in self._sides:
            side = Side(self.node.address if user is None else self.address, self._schemas)
            self._sides[user] = self._held.enter_context(closing(side))
            if user is not None:
                side.call("SaslHandshake", 1, {"mechanism": "PLAIN"})
                assert not error_codes(side.call("SaslAuthenticate", 2, {"auth_bytes": f"\0{user}\0{password(user)}"}))
        return self._sides[user]

    def admin(self, name: str, version: int, /, **fields: Any) -> Message:
        """A request that must succeed."""
        reply = self.side().call(name, version, fields)
        assert not error_codes(reply), reply
        return reply

    def create_topics(self, *names: str) -> None:
        topics = [{"name": name, "num_partitions": 1, "replication_factor": 1} for name in names]
        self.admin("CreateTopics", 7, topics=topics, timeout_ms=90_000)
        self.settle()

    def add(self, *acls: Acl) -> None:
        self.admin("CreateAcls", 3, creations=[acl.creation() for acl in acls])
        self.settle()

    def remove(self, *acls: Acl) -> None:
        results = self.admin("DeleteAcls", 3, filters=[acl.filter() for acl in acls])["filter_results"]
        assert [len(result["matching_acls"]) for result in results] == [1] * len(acls)
        self.settle()

    def settle(self) -> None:
        """Skidway answers a change once it is in force, and Kafka a little sooner."""
        if self.node.is_kafka:
            self.side().settle_metadata()

    def login(self, user: str) -> dict[str, object]:
        """As librdkafka takes it."""
        credentials = {"sasl.username": user, "sasl.password": password(user)}
        return {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", **credentials}

    def command_config(self, user: str) -> Path:
        module = jaas("PLAIN", username=user, password=password(user))
        settings = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.jaas.config": module}
        return write_properties(self.node.log_file.parent / f"{user}.properties", settings)

    def cli(self, user: str, *words: object, stdin: str = "", status: int = 0) -> str:
        """What the command printed: its data if it succeeds, and otherwise its messages."""
        login = ("-b", self.address, "--command-config", self.command_config(user))
        done = programs.run(self.node.program, *words, *login, stdin=stdin, status=status)
        return done.stderr if status else done.stdout

    def http(self, user: str | None, method: str, target: str, body: object = None) -> tuple[int, str]:
        with api.request(self.node, method, target, body, basic(user, password(user)) if user else {}) as response:
            return response.status, response.read().decode(errors="replace")

    def api(self, user: str, method: str, path: str, body: object = None) -> Any:
        """A call that must succeed."""
        status, text = self.http(user, method, f"/api/v1{path}", body)
        assert status < 300, text
        return json.loads(text or "null")


def basic(user: str, secret: str) -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{secret}".encode()).decode()}
