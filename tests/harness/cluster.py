"""Several nodes on loopback, and what they say about their quorum and replicas."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from harness import partitions
from harness.links import Link, Network
from harness.node import Node, Settings
from harness.waiting import DEADLINE_SECONDS, wait_for_value, wait_until
from harness.wire import Connection


class Cluster:
    def __init__(self, program: Path, folder: Path, voters: int = 3, settings: Settings | None = None) -> None:
        self._held = ExitStack()
        self._program = program
        self._folder = folder
        self._settings = dict(settings or {})
        self._peer_links: dict[tuple[int, int], Link] = {}
        self._client_links: dict[int, Link] = {}
        self.nodes: dict[int, Node] = {}
        self.network = self._held.enter_context(Network())
        self.set_voters(*(self.add(node_id).id for node_id in range(1, voters + 1)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def __getitem__(self, node_id: int) -> Node:
        return self.nodes[node_id]

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes.values())

    def add(self, node_id: int, host: str = "127.0.0.1") -> Node:
        """A node that is not yet running, and is a plain broker unless `set_voters` names it."""
        node = Node(self._program, self._folder / f"node-{node_id}", self._settings, node_id, host)
        node.peers = dict(next(iter(self)).peers) if self.nodes else node.peers
        self.nodes[node_id] = self._held.enter_context(node)
        return node

    def set_voters(self, *voters: int) -> None:
        """Sets every node's `--peers` for its next start."""
        for node in self:
            node.peers = {voter: self[voter].peer for voter in voters}

    def route_through_proxies(self) -> None:
        """From the next start, every connection to a node, a client's too, crosses a link that can be cut."""
        for node in self:
            self._client_links[node.id] = self.network.link_to(node.address)
            node.settings["advertised.listeners"] = f"PLAINTEXT://{self._client_links[node.id].address}"
            for other in self.others(node):
                link = self._peer_links[node.id, other.id] = self.network.link_to(other.peer)
                node.peers[other.id] = link.address

    def cut(self, dialler: Node, target: Node) -> None:
        self.network.cut([self._peer_links[dialler.id, target.id]])

    def isolate(self, node: Node, from_clients: bool = False) -> None:
        self.network.cut(link for ends, link in self._peer_links.items() if node.id in ends)
        if from_clients:
            self.network.cut([self._client_links[node.id]])

    def start(self) -> Self:
        """Starts the nodes that are down, together, as none is ready without a quorum."""
        stopped = [node for node in self if not node.running]
        for node in stopped:
            node.launch()
        for node in stopped:
            node.wait_ready()
        for node in self:
            self.wait_brokers(node, set(self.nodes))
        return self

    def others(self, node: Node) -> list[Node]:
        return [other for other in self if other is not node]

    @property
    def address(self) -> str:
        return next(node.address for node in self if node.running)

    @property
    def bootstrap(self) -> str:
        return ",".join(link.address for link in self._client_links.values()) or ",".join(n.address for n in self)

    def quorum(self, asked: Node | None = None) -> Any:
        def described() -> list[Any]:
            topics = [{"topic_name": "__cluster_metadata", "partitions": [{"partition_index": 0}]}]
            with Connection(asked.address if asked else self.address, 20) as connection:
                reply = connection.call("DescribeQuorum", 1, topics=topics)
            found = [] if reply.error_code else reply.topics[0].partitions
            return [quorum for quorum in found if not quorum.error_code and quorum.leader_id in self.nodes]

        return wait_until("the quorum to have a leader", described)[0]

    def controller(self) -> Node:
        return self[self.quorum().leader_id]

    def voters(self) -> list[int]:
        return sorted(voter.replica_id for voter in self.quorum().current_voters)

    def leader(self, topic: str, index: int = 0) -> Node:
        def led() -> Node | None:
            node = self.nodes.get(partitions.describe(self.address, topic)[index].leader_id)
            return node if node and node.running else None

        return wait_until(f"a leader of {topic}-{index}", led)

    def wait_brokers(self, asked: Node, wanted: set[int]) -> None:
        def listed() -> set[int]:
            with Connection(asked.address) as connection:
                return {broker.node_id for broker in connection.call("Metadata", 12, topics=[]).brokers}

        wait_for_value(f"the brokers that {asked} lists", listed, wanted)

    def wait_isr(self, topic: str, wanted: set[int], asked: Node | None = None) -> None:
        def isr() -> set[int]:
            return set(partitions.describe(asked.address if asked else self.address, topic)[0].isr_nodes)

        wait_for_value(f"the ISR of {topic}-0", isr, wanted)

    def wait_in_sync(self, seconds: float = DEADLINE_SECONDS) -> None:
        """Waits until every running node says that every partition has a leader and all its replicas in sync."""

        def lagging() -> list[str]:
            return [
                f"{topic.name}-{each.partition_index}: leader {each.leader_id}, ISR {each.isr_nodes}, says {node.id}"
                for node in self
                if node.running
                for topic in partitions.metadata(node.address).topics
                for each in topic.partitions
                if each.leader_id < 0 or set(each.isr_nodes) != set(each.replica_nodes)
            ]

        wait_for_value("all replicas to be in sync", lagging, [], seconds)
