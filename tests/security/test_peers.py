"""Three nodes with every port secured, and with ACLs and quotas, run a job, and let no stranger join."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import librdkafka
from harness.certificates import Authority
from harness.cluster import Cluster
from harness.node import Node
from harness.secured import PASSWORDS, SECRET, jaas, librdkafka_login, secure, write_properties
from harness.waiting import wait_for_value, wait_until
from harness.wire import Connection, frame
from jobs.scripts import submit, table

pytestmark = pytest.mark.skidway_only

PEER_KEYSTORE = "listener.name.controller.ssl.keystore.location"
PEER_LOGIN = "listener.name.controller.plain.sasl.jaas.config"


def start(cluster: Cluster) -> None:
    for node in cluster:
        node.launch()
    for node in cluster:
        node.wait_ready()


def set_quota(address: str, user: str) -> None:
    rates = [{"key": f"{side}_byte_rate", "value": 1e6, "remove": False} for side in ("producer", "consumer")]
    entry = {"entity": [{"entity_type": "user", "entity_name": user}], "ops": rates}
    with Connection(address) as connection:
        connection.call("SaslHandshake", 1, mechanism="PLAIN")
        connection.call("SaslAuthenticate", 2, auth_bytes=f"\0paula\0{PASSWORDS['paula']}".encode())
        assert connection.call("AlterClientQuotas", 1, entries=[entry]).entries[0].error_code == 0


@pytest.mark.parametrize("peers", ["SSL", "SASL_SSL"])
def test_a_job_runs_through_the_loss_of_a_node(new_cluster, authority: Authority, held: ExitStack, peers: str):
    cluster = new_cluster()
    passwords = {f"user_n{node.id}": f"n{node.id}-{SECRET}" for node in cluster}
    guarded = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": ";".join(
            ["User:admin;User:paula", *(f"User:n{node.id};User:CN=n{node.id}" for node in cluster)]
        ),
    }
    for node in cluster:
        name = f"n{node.id}"
        own_proof = {
            PEER_KEYSTORE: authority.issue(name).keystore,
            PEER_LOGIN: jaas("PLAIN", username=name, password=passwords[f"user_{name}"], **passwords),
        }
        addresses = secure(node, authority, held, peers, guarded | own_proof)
    start(cluster)
    cluster[1].cli("user", "create", "writer", stdin=f"writer-{SECRET}")
    login = librdkafka_login(authority, "SCRAM-SHA-256", "writer", f"writer-{SECRET}") | librdkafka.QUICK_RETRIES
    for topic in ("in", "out"):
        cluster[2].cli("topic", "create", topic, "-p", 3, "-r", 3)
    rights = ["--operation", "all", "--topic", "in", "--topic", "out", "--job", "double", "--group", "reader"]
    cluster[2].cli("acl", "add", "--allow", "writer", *rights)
    set_quota(addresses["SASL_PLAINTEXT"], "writer")
    cluster[3].command_config = write_properties(cluster[3].log_file.with_name("writer.properties"), login)
    tables = [table("t", "n INT, padding STRING", "in"), table("o", "n INT", "out")]
    submit(cluster[3], "double", "SET 'parallelism.default' = '3'", *tables, "INSERT INTO o SELECT 2 * n FROM t")

    with librdkafka.reader(cluster.bootstrap, "out", 3, login | {"group.id": "reader"}) as output:
        for numbers in (range(300), range(300, 600)):
            rows = [{"value": b"%d,%s" % (n, b"x" * 1000), "partition": n % 3} for n in numbers]
            librdkafka.write(cluster.bootstrap, "in", rows, login)
            assert sorted(int(each.value()) for each in librdkafka.take(output, 300)) == [2 * n for n in numbers]
            cluster[1].kill()

    cluster[1].start()
    wait_for_value("the cluster to be whole", lambda: cluster[1].cli("cluster", "health", status=None).returncode, 0)
    assert [user["name"] for user in cluster[1].cli_json("user", "list")] == ["admin", "writer"]
    assert "double" in cluster[1].cli("job", "list").stdout
    for node in cluster:
        assert SECRET not in node.log()


@pytest.mark.parametrize("peers", ["SSL", "SASL_PLAINTEXT"])
def test_only_a_node_with_the_right_proof_joins(new_cluster, authority, held: ExitStack, tmp_path: Path, peers: str):
    cluster = new_cluster(1)
    secure(
        cluster[1],
        authority,
        held,
        peers,
        {PEER_LOGIN: jaas("PLAIN", username="node", password=PASSWORDS["node"], user_paula=PASSWORDS["paula"])},
    )
    start(cluster)
    strangers = {
        "SSL": [
            (
                {PEER_KEYSTORE: authority.issue("client").keystore},
                "is neither this node's own principal nor in super.users",
            ),
            ({PEER_KEYSTORE: Authority(tmp_path, "other").issue("node").keystore}, "UnknownCA"),
        ],
        "SASL_PLAINTEXT": [
            ({PEER_LOGIN: jaas("PLAIN", username="node", password="no")}, "password is wrong"),
            ({PEER_LOGIN: jaas("PLAIN", username="paula", password=PASSWORDS["paula"])}, "password is wrong"),
        ],
    }
    for node_id, (settings, cause) in enumerate(strangers[peers], 2):
        stranger: Node = cluster.add(node_id)
        secure(stranger, authority, held, peers, settings)
        stranger.launch()
        wait_until(f"the stranger to say {cause!r}", lambda node=stranger, cause=cause: cause in node.log())
        stranger.kill()
    wait_until("the node to log a refusal", lambda: "refusing a peer" in cluster[1].log())

    with Connection(cluster[1].peer) as plaintext:
        describe_quorum = bytes([1, 4]) + bytes(16)
        plaintext.socket.sendall(b"SKWP\0" + frame(describe_quorum))
        assert plaintext.closes_unanswered()

    joiner = cluster.add(4)
    secure(joiner, authority, held, peers)
    joiner.start()
    assert [broker["id"] for broker in joiner.cli_json("cluster", "info")["brokers"]] == [1, 4]
