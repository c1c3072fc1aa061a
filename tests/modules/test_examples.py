"""Each example in examples/rust gives the right output, as WebAssembly and compiled into a node."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import librdkafka, modules, partitions
from harness.cluster import Cluster
from harness.node import Node
from harness.waiting import wait_for_value, wait_until
from jobs import records

pytestmark = pytest.mark.skidway_only


@dataclass
class Site:
    """Where the examples run. `module` gives what a script calls a crate's module there."""

    node: Node
    racks: dict[int, str]
    module: Callable[[str], str]
    folder: Path

    def submit(self, crate: str, *flags: object) -> None:
        file = self.module(crate)
        if file.startswith("native:"):
            (self.folder / "job.sql").write_text(f"EXECUTE MODULE '{file}';")
            file = str(self.folder / "job.sql")
        self.node.cli("job", "submit", file, *flags)

    def submit_script(self, crate: str, name: str) -> None:
        text = (modules.EXAMPLES / crate / name).read_text()
        built = f"../../../target/{modules.TARGET}/release/{crate.replace('-', '_')}.wasm"
        assert built in text
        (self.folder / name).write_text(text.replace(built, self.module(crate)))
        self.node.cli("job", "submit", self.folder / name)

    def write(self, topic: str, values: list[object]) -> None:
        records.produce(self.node.address, topic, [{"value": value} for value in values])

    def expect(self, topic: str, wanted: list[object]) -> None:
        def written() -> list[object]:
            return sorted(map(json.loads, librdkafka.read_values(self.node.address, topic)), key=str)

        wait_for_value(f"the records of {topic}", written, sorted(wanted, key=str))

    def wait_read(self, job: str, count: int) -> None:
        wait_for_value("the job to read", lambda: self.node.cli_json("job", "describe", job)["records_in"], count)


@pytest.fixture(scope="module", params=["wasm", "native"])
def running(
    request: pytest.FixtureRequest,
    program: Path,
    wasm: Callable[[str], Path],
    require: Callable[..., None],
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[Site]:
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "native":
        require(str(modules.embedded_program()))
        with modules.EmbeddedNode(program, folder, {"broker.rack": "paris"}) as node:
            node.start()
            wait_until("the program to submit its job", lambda: node.cli_json("job", "list"))
            yield Site(node, {1: "paris"}, "native:{}".format, folder)
            assert node.stop() == 0
    else:
        racks = {1: "paris", 2: "berlin"}
        with Cluster(program, folder, voters=1) as cluster:
            # The second node only leads partitions, so no module is compiled twice.
            broker = cluster.add(2)
            broker.flags = ["--no-jobs"]
            for node in cluster:
                node.settings["broker.rack"] = racks[node.id]
            cluster.start()
            yield Site(cluster[1], racks, lambda crate: str(wasm(crate)), folder)


@pytest.fixture
def site(running: Site, watched: list[Node | Cluster]) -> Site:
    watched.append(running.node)
    return running


def test_the_fraud_detector_finds_a_large_payment_soon_after_a_small_one(site: Site):
    if not isinstance(site.node, modules.EmbeddedNode):
        records.create_topics(site.node.address, {"payments": 1})
        site.submit("fraud-detector", "--parallelism", 2)
    payments = [(1, 50, 0), (2, 50, 0), (3, 50, 0), (2, 900, 10), (2, 60_000, 20), (1, 60_000, 60_000)]
    payments += [(3, 60_000, 60_001), (4, 99, 70_000), (4, 50_001, 70_001)]
    site.write("payments", [{"account": account, "cents": cents, "at": at} for account, cents, at in payments])
    site.wait_read("fraud-detector", len(payments))
    site.expect(
        "alerts", [{"account": 1, "cents": 60_000, "tried_at": 0}, {"account": 4, "cents": 50_001, "tried_at": 70_000}]
    )


def test_every_task_applies_the_rules_that_are_in_force(site: Site):
    records.create_topics(site.node.address, {"rules": 1, "orders": 2})
    site.submit("broadcast-rules", "--parallelism", 3)
    customers, read = [f"customer {number}" for number in range(12)], 0
    for rule in [{"item": "tea", "most": 0}, {"item": "ticket", "most": 4}, None]:
        records.produce(site.node.address, "rules", [{"key": "scalping", "value": rule}])
        site.wait_read("broadcast-rules", read := read + 1)
        site.write("orders", [{"customer": customer, "item": "ticket", "quantity": 3} for customer in customers])
        site.wait_read("broadcast-rules", read := read + len(customers))
    site.expect("breaches", [{"rule": "scalping", "customer": customer, "ordered": 6} for customer in customers])


def test_a_count_window_gives_the_mean_of_each_four_readings(site: Site):
    records.create_topics(site.node.address, {"readings": 1})
    site.submit("count-window", "--parallelism", 2)
    sensors = {"attic": 1, "cellar": -1}
    site.write("readings", [{"sensor": name, "celsius": n * sign} for n in range(11) for name, sign in sensors.items()])
    site.wait_read("count-window", 22)
    means = [(record["key"], record["value"]) for record in records.consume(site.node.address, "means")]
    assert sorted(means) == [("attic", "1.5"), ("attic", "5.5"), ("cellar", "-1.5"), ("cellar", "-5.5")]


def test_sql_calls_a_modules_functions(site: Site):
    records.create_topics(site.node.address, {"cards": 1})
    site.submit_script("sql-function", "cards.sql")
    valid = "4242 4242 4242 4242"
    site.write("cards", [{"number": valid}, {"number": valid, "shown": 1}, {"number": valid[:-1] + "3"}, {"shown": 1}])
    site.wait_read("cards", 4)
    site.expect("masked_cards", [{"number": "**** **** **** 4242"}, {"number": "**** **** **** ***2"}])


def test_the_partitioner_keeps_records_in_their_rack_from_rust_sql_and_the_command_line(site: Site):
    node, leaders = site.node, [*site.racks] * 2
    sinks = ["meters_by_rack", "meters_routed"]
    keys = [f"{rack}/{number}" for rack in ["paris", "berlin", "rome"] for number in range(8)]
    for topic in ["meters", *sinks, "by_hand"]:
        partitions.create_topic(node.address, topic, placement=[[leader] for leader in leaders])
    site.submit("rack-partitioner")
    site.submit_script("rack-partitioner", "by-rack.sql")
    records.produce(node.address, "meters", [{"key": key, "value": "7"} for key in keys])
    if not isinstance(node, modules.EmbeddedNode):
        flags = ["-K", " ", "--custom-partitioner", f"{site.module('rack-partitioner')}:by_rack"]
        node.cli("topic", "produce", "by_hand", *flags, stdin="".join(f"{key} 7\n" for key in keys))
        sinks.append("by_hand")

    for job in ["rack-router", "by-rack"]:
        site.wait_read(job, len(keys))
    for sink in sinks:
        written = records.consume(node.address, sink)
        assert sorted(record["key"] for record in written) == sorted(keys)
        for rack in ["paris", "berlin", "rome"]:
            used = {record["partition"] for record in written if re.match(rack, record["key"])}
            near = {index for index, leader in enumerate(leaders) if site.racks[leader] == rack}
            assert used == (near or set(range(len(leaders)))), (sink, rack)
