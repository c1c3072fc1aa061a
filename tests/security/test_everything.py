"""Three nodes with TLS, SASL and ACLs all on run the job of a user who is known by a certificate."""

import http.client
import json
from contextlib import ExitStack, closing

import pytest

from harness import librdkafka
from harness.certificates import Authority
from harness.guarded import AUTHORIZER
from harness.secured import SECRET, librdkafka_login, secure
from harness.waiting import wait_for_value
from jobs.scripts import table

pytestmark = pytest.mark.skidway_only


def test_a_job_on_three_nodes_has_the_rights_of_a_certificate(new_cluster, authority: Authority, held: ExitStack):
    cluster = new_cluster()
    common = {"authorizer.class.name": AUTHORIZER, "listener.name.http.ssl.client.auth": "requested"}
    # Each node has a principal of its own, and is let in by the others as a super user.
    common["super.users"] = ";".join(["User:admin", *(f"User:CN=peer{node.id}" for node in cluster)])
    for node in cluster:
        keystore = {"ssl.keystore.location": authority.issue(f"peer{node.id}").keystore}
        secure(node, authority, held, settings=common | keystore)
        node.launch()
    for node in cluster:
        node.wait_ready()
    analyst = authority.context(authority.issue("analyst"))

    def call(method: str, path: str, body: object = None, context=analyst) -> tuple[int, dict]:
        with closing(http.client.HTTPSConnection(cluster[3].http, context=context)) as connection:
            connection.request(
                method, f"/api/v1{path}", body and json.dumps(body), {"Content-Type": "application/json"}
            )
            response = connection.getresponse()
            return response.status, json.load(response)

    cluster[1].cli("user", "create", "shop", stdin=f"shop-{SECRET}")
    for topic in ("in", "out"):
        cluster[1].cli("topic", "create", topic, "-p", 3, "-r", 3)
    tables = table("t", "n INT", "in") + ";" + table("o", "n INT", "out")
    job = {"name": "double", "parallelism": 3, "sql": f"{tables}; INSERT INTO o SELECT 2 * n FROM t"}
    assert call("POST", "/jobs", job, authority.context())[0] == 401
    assert call("POST", "/jobs", job)[0] == 403

    writing = ("--allow", "CN=analyst", "-o", "write", "--topic", "out")
    cluster[2].cli("acl", "add", *writing)
    cluster[2].cli("acl", "add", "--allow", "CN=analyst", "-o", "read", "--topic", "in", "--job", "double")
    cluster[2].cli("acl", "add", "--allow", "shop", "--producer", "--consumer", "-t", "in", "-t", "out", "-g", "*")
    status, submitted = call("POST", "/jobs", job)
    assert (status, submitted["job"]["owner"]) == (201, "User:CN=analyst")

    login = librdkafka_login(authority, "SCRAM-SHA-256", "shop", f"shop-{SECRET}") | librdkafka.QUICK_RETRIES

    def write(numbers: range) -> list[int]:
        librdkafka.write(cluster.bootstrap, "in", [{"value": b"%d" % n, "partition": n % 3} for n in numbers], login)
        return [2 * n for n in numbers]

    with librdkafka.reader(cluster.bootstrap, "out", 3, login) as output:
        expected = write(range(30))
        assert sorted(int(each.value()) for each in librdkafka.take(output, 30)) == expected
        cluster[1].cli("acl", "remove", *writing)
        expected = write(range(30, 60))
        wait_for_value("the job", lambda: call("GET", "/jobs/double")[1].get("state"), "failed")
        assert 'User:CN=analyst is not allowed Write on Topic "out"' in call("GET", "/jobs/double")[1]["error"]
        cluster[1].cli("acl", "add", *writing)
        assert call("POST", "/jobs/double/resume")[0] == 202
        assert sorted(int(each.value()) for each in librdkafka.take(output, 30)) == expected
