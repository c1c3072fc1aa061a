"""Every HTTP route refuses a caller who lacks a right, and tells them nothing. A job has its owner's rights."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from harness import api, librdkafka
from harness.guarded import ADMIN, AUTHORIZER, Acl, Guarded, all_but, basic, password
from harness.node import Node
from harness.waiting import DEADLINE_SECONDS, wait_for_value, wait_until

pytestmark = pytest.mark.skidway_only

PRIVATE = "private"


def table(name: str, topic: str, option: str = "topic") -> str:
    return f"CREATE TABLE {name} (n STRING) WITH ('connector' = 'kafka', '{option}' = '{topic}', 'format' = 'raw');"


def copy(source: str, sink: str, option: str = "topic") -> str:
    return f"{table('a', source, option)} {table('b', sink)} INSERT INTO b SELECT n FROM a"


def job(name: str) -> dict:
    return {"name": f"{name}-too", "sql": copy(name, f"{name}-out")}


def query(name: str) -> dict:
    bounded = table("a", name).replace("'raw'", "'raw', 'scan.bounded.mode' = 'latest-offset'")
    return {"sql": f"{bounded} SELECT n FROM a"}


# A route, the rights that it needs, and its body. The jobs here are the admin's, so others need the cluster too.
SEE_JOB, STEER_JOB = "Describe:Group Describe:Cluster", "Read:Group Alter:Cluster"
ROUTES = [
    ("GET /metrics", "Describe:Cluster", None),
    ("GET /metrics/cluster", "Describe:Cluster", None),
    ("GET /api/v1/cluster", "Describe:Cluster", None),
    ("GET /api/v1/cluster/history", "Describe:Cluster", None),
    ("GET /api/v1/transactions", "Describe:Cluster", None),
    ("GET /api/v1/lineage", "Describe:Cluster", None),
    ("POST /api/v1/topics", "Create:Topic|Create:Cluster", lambda name: {"name": name}),
    ("GET /api/v1/topics/{name}", "Describe:Topic", None),
    (
        "PATCH /api/v1/topics/{name}",
        "Alter:Topic AlterConfigs:Topic",
        lambda _: {"partitions": 2, "settings": {"retention.ms": "77777777"}},
    ),
    ("DELETE /api/v1/topics/{name}", "Delete:Topic", None),
    ("GET /api/v1/topics/{name}/records", "Read:Topic", None),
    ("POST /api/v1/topics/{name}/records", "Write:Topic", lambda _: {}),
    ("GET /api/v1/topics/{name}/records/{partition}/{offset}", "Read:Topic", None),
    ("GET /api/v1/topics/{name}/search?text=p", "Read:Topic", None),
    ("GET /api/v1/groups/{name}", "Describe:Group", None),
    ("DELETE /api/v1/groups/{name}", "Delete:Group", None),
    ("POST /api/v1/groups/{name}/seek", "Read:Group Read:Topic", lambda name: {"to": "start", "topic": name}),
    ("POST /api/v1/jobs", "Read:Group Read:Topic Write:Topic", job),
    ("POST /api/v1/validations", "Read:Group Read:Topic Write:Topic", job),
    ("POST /api/v1/restores", "Read:Group", job),
    ("POST /api/v1/modules", "Read:Group", None),
    ("POST /api/v1/queries", "Read:Topic", query),
    *((f"GET /api/v1/jobs/{{name}}{part}", SEE_JOB, None) for part in ("", "/why", "/graph", "/epochs", "/errors")),
    ("GET /api/v1/jobs/{name}/savepoint", STEER_JOB, None),
    ("POST /api/v1/jobs/{name}/stop", STEER_JOB, None),
    ("POST /api/v1/jobs/{name}/resume", STEER_JOB, None),
    ("POST /api/v1/jobs/{name}/rescale?parallelism=2", STEER_JOB, None),
    ("POST /api/v1/jobs/{name}/update", f"{STEER_JOB} Read:Topic Write:Topic", lambda name: {"sql": job(name)["sql"]}),
    ("DELETE /api/v1/jobs/{name}", "Delete:Group Alter:Cluster", None),
    # These need only a login, and list only what the caller may see.
    *((f"GET /api/v1/{part}", "", None) for part in ("topics", "groups", "jobs", "openapi.json")),
    *((f"GET {path}", "", None) for path in ("/", "/assets/main.js")),
]
each_route = pytest.mark.parametrize("number", range(len(ROUTES)), ids=[route for route, *_ in ROUTES])
OWNERS = ["ann", "bob", "cy", "dee", "eve"]


def rights(number: int) -> list[list[list[str]]]:
    return [[right.split(":") for right in need.split("|")] for need in ROUTES[number][1].split()]


def ask(guarded: Guarded, user: str | None, number: int, name: str) -> tuple[int, str]:
    route, _, body = ROUTES[number]
    method, target = route.format(name=name, partition=0, offset=0).split()
    return guarded.http(user, method, target, body and body(name))


def populate(guarded: Guarded, name: str, with_job: bool = True) -> None:
    guarded.create_topics(name, f"{name}-out")
    guarded.api(ADMIN, "POST", f"/topics/{name}/records", {"value": PRIVATE})
    guarded.api(ADMIN, "POST", f"/groups/{name}/seek", {"to": "end", "topic": name})
    if with_job:
        guarded.api(ADMIN, "POST", "/jobs", {"name": name, "sql": f"-- {PRIVATE}\n{copy(name, f'{name}-out')}"})


@pytest.fixture(scope="module")
def _guarded(program, kafka_classpath, tmp_path_factory) -> Iterator[Guarded]:
    acls = []
    for number in range(len(ROUTES)):
        for index, choices in enumerate(rights(number)):
            acls += [Acl(f"just-{number}", *choices[0]), *all_but(f"without-{index}-{number}", choices)]
    users = {"nobody", *OWNERS, *(f"just-{number}" for number in range(len(ROUTES))), *(acl.user for acl in acls)}
    with ExitStack() as held:
        settings = {"connection.failed.authentication.delay.ms": 0}
        node = held.enter_context(Node(program, tmp_path_factory.mktemp(PRIVATE), settings))
        guarded = Guarded(node, held, kafka_classpath, users).start()
        # What the Kafka port lets an anonymous client do must not open this one.
        guarded.add(*acls, *all_but("ANONYMOUS", []))
        populate(guarded, "hidden")
        wait_until("the job to copy", lambda: guarded.api(ADMIN, "GET", "/jobs/hidden")["records_out"])
        yield guarded
    assert "panicked at" not in node.log()


@pytest.fixture
def guarded(_guarded: Guarded, watched) -> Guarded:
    watched.append(_guarded.node)
    return _guarded


def test_the_table_has_every_route():
    documented = {
        f"{method.upper()} /api/v1{path}" for path, each in api.document()["paths"].items() for method in each
    }
    assert {route.partition("?")[0] for route, *_ in ROUTES if "/api/" in route} == documented


@each_route
def test_a_stranger_is_refused_and_learns_nothing(guarded: Guarded, number: int):
    for user, expected in [(None, 401), ("unknown", 401), ("nobody", 403 if rights(number) else 200)]:
        status, text = ask(guarded, user, number, "hidden")
        assert status == expected, text
        other, about_nothing = ask(guarded, user, number, "absent")
        assert (other, about_nothing.replace("absent", "hidden")) == (status, text.replace("absent", "hidden"))
        if ROUTES[number][0].endswith(("topics", "groups", "jobs")) and status == 200:
            assert "hidden" not in text


@each_route
def test_each_right_is_needed_and_together_they_are_enough(guarded: Guarded, number: int):
    for index, choices in enumerate(rights(number)):
        status, text = ask(guarded, f"without-{index}-{number}", number, "hidden")
        assert status == 403, (choices, text)
        assert re.search(" on (any )?".join(choices[0]), text)
        assert PRIVATE not in text
    hidden = guarded.api(ADMIN, "GET", "/jobs/hidden")
    assert (hidden["state"], hidden["revision"], hidden["owner"]) == ("running", 0, "User:admin")
    assert guarded.api(ADMIN, "GET", "/topics/hidden")["summary"]["records"] == 1

    populate(guarded, f"spare-{number}", with_job="/jobs/" in ROUTES[number][0])
    status, text = ask(guarded, f"just-{number}", number, f"spare-{number}")
    # The bodies of /restores and /modules are no files, and the topic to create exists.
    assert status < 300 or status in (409, 422), text


def test_only_health_is_open_and_a_bad_login_is_never_taken_for_none(guarded: Guarded):
    assert guarded.http(None, "GET", "/health")[0] == 200
    for method, path in [("GET", "/nowhere"), ("PUT", "/api/v1/topics"), ("HEAD", "/metrics"), ("POST", "/health")]:
        assert guarded.http(None, method, path)[0] == 401
    assert guarded.http("nobody", "HEAD", "/metrics")[0] == 403
    assert guarded.http("nobody", "GET", "/api/v1/topics/%68idden/records") == guarded.http(
        "nobody", "GET", "/api/v1/topics/hidden/records"
    )
    malformed = [{"Authorization": value} for value in ("Basic", "Basic !", "Basic YQ==", "Bearer abc")]
    for headers in [*malformed, basic(ADMIN, ""), basic(ADMIN, "guessed-word"), basic("", "")]:
        with api.request(guarded.node, "GET", "/api/v1/topics", headers=headers) as response:
            assert (response.status, response.headers["WWW-Authenticate"][:6]) == (401, "Basic ")
    assert "audit: denied a login" in guarded.node.log()
    assert "guessed-word" not in guarded.node.log()


def test_a_page_shows_only_the_parts_that_its_reader_may_see(guarded: Guarded):
    guarded.add(Acl("eve", "Describe", "Topic", "hidden-out"), Acl("eve", "Describe", "Group", "hidden"))
    assert [each["name"] for each in guarded.api("eve", "GET", "/topics")["topics"]] == ["hidden-out"]
    assert guarded.api("eve", "GET", "/topics/hidden-out")["settings"] == []
    group = guarded.api("eve", "GET", "/groups/hidden")
    assert (group["offsets"], group["summary"]["topics"]) == ([], [])
    guarded.add(Acl("eve", "Describe", "Topic", "hidden"))
    assert list(guarded.api("eve", "GET", "/topics/hidden")["groups"]) == ["hidden"]


def test_the_dashboard_works_behind_a_login(guarded: Guarded, require):
    require("chromium")
    guarded.add(Acl("dee", "Read", "Topic", "hidden"))
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(http_credentials={"username": "dee", "password": password("dee")})
        page.goto(f"http://{guarded.node.http}/")
        patience = {"timeout": DEADLINE_SECONDS * 1000}
        expect(page.locator("main")).to_contain_text("User:dee is not allowed Describe on Cluster", **patience)
        page.goto(f"http://{guarded.node.http}/#/topics/hidden")
        expect(page.locator("main")).to_contain_text(PRIVATE, **patience)


def values(guarded: Guarded, topic: str) -> list[str]:
    return sorted(record["value"] for record in guarded.api(ADMIN, "GET", f"/topics/{topic}/records")["records"])


def test_a_job_stops_with_any_right_of_its_owner_and_goes_on_with_it(guarded: Guarded, tmp_path):
    guarded.create_topics("ann-in")
    needed = [Acl("ann", "Read", "Topic", "ann-in"), Acl("ann", "Write", "Topic", "ann-out")]
    needed.append(Acl("ann", "Read", "Group", "skidway-job-ann"))
    guarded.add(*needed, Acl("ann", "Delete", "Group", "skidway-job-ann"))
    script = tmp_path / "ann.sql"
    script.write_text(copy("ann-in", "ann-out"))
    assert 'not allowed Create on Topic "ann-out"' in guarded.cli("ann", "job", "submit", script, status=1)
    guarded.add(Acl("ann", "Create", "Topic", "ann-out"))
    assert "skidway-job-other" in guarded.cli("ann", "job", "submit", script, "--name", "other", status=1)
    guarded.cli("ann", "job", "submit", script)
    assert [each["name"] for each in guarded.api("ann", "GET", "/jobs")] == ["ann"]

    written = []
    for right in needed:
        guarded.remove(right)
        librdkafka.write(guarded.address, "ann-in", [f"{PRIVATE}-{len(written)}".encode()], guarded.login(ADMIN))
        wait_for_value("the job", lambda: guarded.api("ann", "GET", "/jobs/ann")["state"], "failed")
        cause = guarded.api("ann", "GET", "/jobs/ann")["error"]
        assert f'User:ann is not allowed {right.operation} on {right.resource} "{right.name}"' in cause
        assert PRIVATE not in cause
        assert values(guarded, "ann-out") == written
        guarded.add(right)
        guarded.cli("ann", "job", "resume", "ann")
        written.append(f"{PRIVATE}-{len(written)}")
        wait_for_value("the output", lambda: values(guarded, "ann-out"), written)

    guarded.cli("ann", "job", "savepoint", "ann", tmp_path / "saved")
    guarded.cli("ann", "job", "delete", "ann")
    guarded.remove(needed[0])
    restore = ("job", "submit", script, "--from-savepoint", tmp_path / "saved")
    assert 'not allowed Read on Topic "ann-in"' in guarded.cli("ann", *restore, status=1)
    guarded.add(needed[0])
    guarded.cli("ann", *restore)
    for action in ("submitted", "resumed", "deleted"):
        assert f'audit: {action} job "ann" principal="User:ann"' in guarded.node.log()


def test_a_pattern_matches_only_what_the_owner_may_read(guarded: Guarded):
    guarded.create_topics("bob-in", "bob-out", "bob-in-secret")
    for topic in ("bob-in", "bob-in-secret"):
        guarded.api(ADMIN, "POST", f"/topics/{topic}/records", {"value": topic})
    guarded.add(
        Acl("bob", "Read", "Topic", "bob-in"), Acl("bob", "Write", "Topic", "bob-out"), Acl("bob", "Read", "Group")
    )
    sql = copy("bob-in.*", "bob-out", "topic-pattern").replace(
        "'raw'", "'raw', 'scan.bounded.mode' = 'latest-offset'", 1
    )
    guarded.api("bob", "POST", "/jobs", {"name": "bob", "sql": sql})
    wait_for_value("the job", lambda: guarded.api("bob", "GET", "/jobs/bob")["state"], "finished")
    assert values(guarded, "bob-out") == ["bob-in"]
    status, rows = guarded.http("bob", "POST", "/api/v1/queries", {"sql": sql, "preview": True})
    assert (status, "bob-in" in rows, "secret" in rows) == (200, True, False)
    # A right to every group is common, and reaches nobody else's job.
    assert [each["name"] for each in guarded.api("bob", "GET", "/jobs")] == ["bob"]


def test_whoever_updates_a_job_lends_it_their_own_rights_and_nobody_elses(guarded: Guarded):
    populate(guarded, "cy")
    guarded.add(
        Acl("cy", "Alter", "Cluster"), Acl("cy", "Read", "Group"), Acl("cy", "All", "Topic", "cy", prefixed=True)
    )
    theft = {"sql": copy("hidden", "cy-out"), "drop_state": True}
    assert guarded.http("cy", "POST", "/api/v1/jobs/cy/update", theft)[0] == 403
    updated = guarded.api("cy", "POST", "/jobs/cy/update", {"sql": guarded.api("cy", "GET", "/jobs/cy")["sql"]})
    assert "passes from User:admin to User:cy" in json.dumps(updated)
    assert guarded.api(ADMIN, "GET", "/jobs/cy")["owner"] == "User:cy"


def test_where_nobody_logs_in_the_api_is_held_to_the_acls_of_anonymous(new_node):
    node = new_node({"authorizer.class.name": AUTHORIZER, "allow.everyone.if.no.acl.found": "true"}).start()
    api.call(node, "POST", "/topics", {"name": "closed"})
    node.cli("acl", "add", "--deny", "ANONYMOUS", "-o", "all", "--topic", "closed")
    assert "User:ANONYMOUS is not allowed Read" in api.refusal(node, "GET", "/topics/closed/records", 403)
    assert api.get(node, "/topics")["topics"] == []
