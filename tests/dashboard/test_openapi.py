"""The OpenAPI document is valid, current and complete, and pages of other origins are kept out of the API."""

import json
import os
import re

import pytest
from openapi_spec_validator import validate

from harness import api, programs
from harness.node import Node

pytestmark = pytest.mark.skidway_only


def test_the_document_in_the_manual_is_valid_and_the_one_that_a_node_serves(node: Node):
    with api.request(node, "GET", "/api/v1/openapi.json") as response:
        served = json.load(response)
    if os.environ.get("UPDATE_DOCS"):
        api.DOCUMENT.write_text(json.dumps(served, indent=1, ensure_ascii=False) + "\n")
    validate(served)
    assert served == json.loads(api.DOCUMENT.read_text()), "run this test with UPDATE_DOCS=1"


def test_the_document_has_exactly_the_routes_that_are_served(node: Node):
    sources = "".join(file.read_text() for file in (programs.ROOT / "node/src/http").rglob("*.rs"))
    routed = set(re.findall(r'\.route\(\s*"([^"]+)"', sources)) - {"/health", "/metrics", "/metrics/cluster"}
    assert routed == set(api.document()["paths"])

    def is_served(method: str, route: str) -> bool:
        with api.request(node, method.upper(), "/api/v1" + re.sub(r"\{\w+\}", "0", route)) as response:
            return response.status != 405

    for route, operations in api.document()["paths"].items():
        served = {method for method in ("get", "post", "put", "patch", "delete") if is_served(method, route)}
        assert served == set(operations), route


def test_a_name_that_is_not_the_nodes_own_reads_nothing_unless_it_is_allowed(new_node):
    node = new_node({"http.allowed.hosts": "proxy.invalid"}).start()

    def status(path: str, **headers: str) -> int:
        with api.request(node, "GET", path, headers=headers) as response:
            assert "access-control-allow-origin" not in response.headers
            return response.status

    hosts = ["rebound.invalid:9080", "localhost.rebound.invalid", "PROXY.invalid", "localhost:1", "[::1]:9080"]
    assert [status("/api/v1/topics", Host=host) for host in hosts] == [403, 403, 200, 200, 200]
    assert [status("/api/v1/topics", Origin=each) for each in ("http://other.invalid", f"http://{node.http}")] == [
        403,
        200,
    ]
    assert status("/api/v1/topics", Host="proxy.invalid", Origin="https://proxy.invalid") == 200
    assert [status(path, Host="service.invalid") for path in ("/health", "/metrics")] == [200, 200]
