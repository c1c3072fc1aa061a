"""A client of the HTTP API that holds every answer to the OpenAPI document."""

import http.client
import json
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any
from urllib.parse import urlencode

import jsonschema

from harness import programs
from harness.node import Node
from harness.waiting import DEADLINE_SECONDS

DOCUMENT = programs.ROOT / "docs/openapi.json"


@cache
def document() -> Any:
    return json.loads(DOCUMENT.read_text())


def check(method: str, path: str, status: int, answer: object) -> None:
    [operations] = [each for route, each in document()["paths"].items() if re.fullmatch(_pattern(route), path)]
    responses = operations[method.lower()]["responses"]
    contents = responses["default" if status >= 400 else str(status)]["content"]
    schema = next(each["schema"] for media_type, each in contents.items() if "json" in media_type)
    jsonschema.Draft202012Validator(schema | {"components": document()["components"]}).validate(answer)


def _pattern(route: str) -> str:
    return re.sub(r"\{\w+\}", "[^/]+", route)


@contextmanager
def request(
    node: Node, method: str, target: str, body: object = None, headers: dict[str, str] | None = None
) -> Iterator[http.client.HTTPResponse]:
    with closing(http.client.HTTPConnection(node.http, timeout=DEADLINE_SECONDS)) as connection:
        given = {"Content-Type": "application/json", **(headers or {})}
        connection.request(method, target, None if body is None else json.dumps(body), given)
        yield connection.getresponse()


def call(node: Node, method: str, path: str, body: object = None, status: int | None = None, **query: object) -> Any:
    """Fails unless the status is `status`, or by default one of success."""
    with request(node, method, f"/api/v1{path}?{urlencode(query)}", body) as response:
        text = response.read()
    assert response.status == status if status else response.status < 300, f"{response.status} {text!r:.500}"
    if response.status == 204:
        return None
    answer = json.loads(text)
    check(method, path, response.status, answer)
    return answer


def get(node: Node, path: str, **query: Any) -> Any:
    return call(node, "GET", path, **query)


def refusal(node: Node, method: str, path: str, status: int, body: object = None, **query: object) -> str:
    return str(call(node, method, path, body, status, **query)["error"])


def lines(node: Node, path: str, **query: object) -> list[Any]:
    with request(node, "GET", f"/api/v1{path}?{urlencode(query)}") as response:
        assert response.status == 200, response.read()
        found = [json.loads(line) for line in response]
    for line in found:
        check("GET", path, 200, line)
    return found


def named(items: list[Any], name: object, key: str = "name") -> Any:
    return next((item for item in items if item[key] == name), None)


def metrics(node: Node, path: str = "/metrics") -> dict[str, float]:
    """Each series under its name and labels, as they are written."""
    with request(node, "GET", path) as response:
        samples = [line.rsplit(" ", 1) for line in response.read().decode().splitlines() if not line.startswith("#")]
    return {series: float(value) for series, value in samples}
