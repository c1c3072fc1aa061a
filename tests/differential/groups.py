"""Episodes of one group: its offsets, and members that speak the classic protocol or the `consumer` one."""

import struct
from collections.abc import Callable

from differential.episode import Episode
from differential.schemas import Message
from differential.side import Side
from harness.waiting import wait_until

LONG_MS = 600_000
STATES = ["Empty", "Stable", "stable", "CompletingRebalance", "Reconciling", "Sleeping"]


class Group:
    """What does not depend on the protocol."""

    def __init__(self, episode: Episode, topics: list[str]) -> None:
        self.episode = episode
        self.name = f"{episode.name}-group"
        self.topics = topics
        self.members: dict[str, Message] = {}
        self.generation = 0

    def target(self) -> str:
        return self.episode.mostly(self.name, f"{self.name}-missing", odds=0.06)

    def caller(self) -> tuple[Message, int]:
        """A member's ids and generation; sometimes wrong ones, or those of a client that is no member."""
        episode = self.episode
        if not self.members or episode.mostly(False, True):
            return {"member_id": episode.mostly("", "stranger")}, episode.mostly(-1, 1)
        member_id = episode.pick(*self.members)
        instance, generation = self.members[member_id]["instance"], self.members[member_id]["generation"]
        ids = {"member_id": episode.mostly(member_id, "stranger"), "group_instance_id": episode.mostly(instance, None)}
        return ids, episode.mostly(generation, generation - 1, generation + 1, -1)

    def partitions(self) -> tuple[str, list[int]]:
        topic = self.episode.mostly(self.episode.pick(*self.topics), f"{self.name}-no-topic")
        return topic, self.episode.mostly(self.episode.some([0, 1]), [0, 9], [-1])

    def offsets(self) -> list[Message]:
        episode, (topic, indexes) = self.episode, self.partitions()

        def offset(index: int) -> Message:
            longest = 4096 if index == indexes[0] else 4097
            return {
                "partition_index": index,
                "committed_offset": episode.mostly(episode.chance.randrange(100), -1),
                "committed_leader_epoch": episode.pick(-1, 0, 5),
                "committed_metadata": episode.mostly(episode.pick("", "é"), None, "x" * longest, odds=0.3),
            }

        return [{"name": topic, "partitions": [offset(index) for index in indexes]}]

    def commit(self) -> None:
        ids, generation = self.caller()
        fields = ids | {"generation_id_or_member_epoch": generation, "topics": self.offsets()}
        self.episode.call("OffsetCommit", group_id=self.name, **fields)

    def fetch_offsets(self) -> None:
        episode, (topic, indexes) = self.episode, self.partitions()
        version, (ids, generation) = episode.version("OffsetFetch"), self.caller()
        topics = episode.mostly([{"name": topic, "partition_indexes": indexes}], None, odds=0.3 * (version >= 2))
        wanted = {"group_id": self.target(), "topics": topics}
        # An epoch without a member id is a deliberate difference.
        member_id = ids["member_id"] or (None if generation < 0 else "")
        member = episode.pick({}, {"member_id": member_id, "member_epoch": generation})
        episode.call(
            "OffsetFetch", version, groups=[wanted | member], require_stable=episode.pick(True, False), **wanted
        )

    def delete_offsets(self) -> None:
        topic, indexes = self.partitions()
        topics = [{"name": topic, "partitions": [{"partition_index": index} for index in indexes]}]
        self.episode.call("OffsetDelete", group_id=self.target(), topics=topics)

    def describe(self) -> None:
        asked = {"include_authorized_operations": self.episode.pick(True, False)}
        self.episode.call("DescribeGroups", groups=[self.target()], **asked)
        self.episode.call("ConsumerGroupDescribe", group_ids=[self.target()], **asked)

    def list_all(self) -> None:
        episode = self.episode
        states, types = episode.pick([], episode.some(STATES)), episode.pick([], ["classic"], ["Consumer"], ["other"])
        episode.call(
            "ListGroups", None, episode.only_ours("groups", "group_id"), states_filter=states, types_filter=types
        )

    def delete(self) -> None:
        self.episode.call("DeleteGroups", groups_names=[self.target()])

    def steps(self) -> list[Callable[[], None]]:
        return [*[self.commit, self.fetch_offsets] * 2, self.delete_offsets, self.describe, self.list_all, self.delete]


class ClassicGroup(Group):
    def __init__(self, episode: Episode, topics: list[str]) -> None:
        super().__init__(episode, topics)
        self.protocol_type = episode.pick("consumer", "connect")
        self.leader = ""
        self.joins = 0

    def request(self, member_id: str, instance: str | None) -> Message:
        subscription = struct.pack(">hih", 0, 1, len(self.topics[0])) + self.topics[0].encode() + struct.pack(">i", -1)
        return {
            "group_id": self.name,
            "member_id": member_id,
            "group_instance_id": instance,
            "session_timeout_ms": LONG_MS,
            "rebalance_timeout_ms": LONG_MS,
            "protocol_type": self.protocol_type,
            "protocols": [{"name": name, "metadata": subscription} for name in ("range", "sticky")],
        }

    def join(self) -> None:
        """A newcomer starts a rebalance, in which all the others join again."""
        episode = self.episode
        self.joins += 1
        instance = episode.pick(None, f"instance-{self.joins}")
        version, member_id = episode.version("JoinGroup", 5 if instance else 0), ""
        if version >= 4 and not instance:
            member_id = episode.call("JoinGroup", version, **self.request("", None))["member_id"]
        newcomer = episode.begin("JoinGroup", version, **self.request(member_id, instance))
        for side in (episode.kafka, episode.skidway):
            self._wait_for_members(side, len(self.members) + 1)
        if self.members:
            episode.pick(self.heartbeat, self.commit, self.sync)()
        others = self._rejoin()
        self._joined(newcomer(), instance)
        self._finish(others)

    def _wait_for_members(self, side: Side, count: int) -> None:
        def members() -> int:
            return len(side.call("DescribeGroups", 5, {"groups": [self.name]})["groups"][0]["members"])

        wait_until(f"{side.address} to count {count} members", lambda: members() == count)

    def _rejoin(self) -> list[tuple[Callable[[], Message], str | None]]:
        waiting = []
        for member_id, member in self.members.items():
            version = self.episode.version("JoinGroup", 5 if member["instance"] else 0)
            request = self.request(member_id, member["instance"])
            waiting.append((self.episode.begin("JoinGroup", version, **request), member["instance"]))
        return waiting

    def _finish(self, waiting: list[tuple[Callable[[], Message], str | None]]) -> None:
        for finish, instance in waiting:
            self._joined(finish(), instance)
        self.episode.pick(self.heartbeat, self.commit, self.describe)()
        shares = [{"member_id": each, "assignment": self.episode.chance.randbytes(4)} for each in self.members]
        ids = {"group_id": self.name, "member_id": self.leader, "generation_id": self.generation}
        self.episode.call("SyncGroup", self.episode.version("SyncGroup", 0, 4), assignments=shares[:2], **ids)

    def _joined(self, reply: Message, instance: str | None) -> None:
        self.generation, self.leader = reply["generation_id"], reply["leader"]
        self.members[reply["member_id"]] = {"instance": instance, "generation": self.generation}

    def restart(self) -> None:
        """A static member comes back without its member id, and the old one is fenced."""
        for old, member in [each for each in self.members.items() if each[1]["instance"]][:1]:
            version = self.episode.version("JoinGroup", 5)
            reply = self.episode.call("JoinGroup", version, **self.request("", member["instance"]))
            self.members[reply["member_id"]] = self.members.pop(old)
            self.leader = reply["member_id"] if self.leader == old else self.leader
            ids = {"member_id": old, "group_instance_id": member["instance"], "generation_id": self.generation}
            self.episode.call("Heartbeat", group_id=self.name, **ids)

    def join_badly(self) -> None:
        faults: list[Message] = [{"session_timeout_ms": 1}, {"session_timeout_ms": 1 << 30}, {"group_id": ""}]
        faults += [{"member_id": "stranger"}, {"protocols": []}, {"protocol_type": ""}]
        if self.members:
            faults += [{"protocol_type": "other"}, {"protocols": [{"name": "other"}]}]
        fault = self.episode.pick(*faults)
        self.episode.call("JoinGroup", **self.request("", None) | fault)
        if not self.members and fault.keys() & {"protocols", "protocol_type"}:
            self.episode.ask("DeleteGroups", 2, groups_names=[self.name])  # Only Kafka may have made one.

    def leave(self) -> None:
        """The leader goes last, because which member would follow it is not defined."""
        member_id = self.episode.pick(*[each for each in self.members if each != self.leader] or [self.leader])
        instance = self.members.get(member_id, {}).get("instance")
        leaving = {"member_id": self.episode.mostly(member_id, "stranger", ""), "group_instance_id": instance}
        reply = self.episode.call(
            "LeaveGroup", group_id=self.target(), member_id=leaving["member_id"], members=[leaving]
        )
        if not any(each["error_code"] for each in [reply, *reply.get("members", [])]):
            del self.members[member_id]
            if self.members:
                self._finish(self._rejoin())

    def heartbeat(self) -> None:
        ids, generation = self.caller()
        self.episode.call("Heartbeat", group_id=self.target(), generation_id=generation, **ids)

    def sync(self) -> None:
        (ids, generation), mostly = self.caller(), self.episode.mostly
        chosen = {"protocol_type": mostly(self.protocol_type, "other", None), "protocol_name": mostly("range", "other")}
        self.episode.call("SyncGroup", group_id=self.target(), generation_id=generation, **ids, **chosen)


class ConsumerGroup(Group):
    """With the `range` assignor, since `uniform` promises a balance and no particular assignment."""

    def __init__(self, episode: Episode, topics: list[str]) -> None:
        super().__init__(episode, topics)
        self.joins = 0

    def beat(self, member_id: str, epoch: int, **fields: object) -> None:
        fields = {"group_id": self.name, "member_id": member_id, "member_epoch": epoch} | fields
        reply = self.episode.call("ConsumerGroupHeartbeat", **fields)
        if reply["error_code"]:
            return
        if epoch < 0:
            self.members.pop(member_id, None)
            return
        member = self.members.setdefault(member_id, {"instance": fields.get("instance_id"), "owned": []})
        # The epoch that the member would still have if this reply had been lost; no member ever has epoch 1.
        member["missed"] = epoch if 0 < epoch == member.get("generation") != reply["member_epoch"] else 1
        member["generation"] = reply["member_epoch"]
        if reply["assignment"]:
            member["owned"] = reply["assignment"]["topic_partitions"]

    def request(self) -> Message:
        subscription = {"subscribed_topic_names": self.episode.some(self.topics), "server_assignor": "range"}
        return subscription | {"rebalance_timeout_ms": LONG_MS, "topic_partitions": []}

    def join(self) -> None:
        self.joins += 1
        if len(self.members) < 4:
            self.beat(f"member-{self.joins:03}", 0, **self.request())

    def join_badly(self) -> None:
        faults: list[Message] = [{"server_assignor": "other"}, {"rebalance_timeout_ms": -1}, {"group_id": ""}]
        faults += [{"topic_partitions": None}, {"subscribed_topic_names": None}, {"instance_id": ""}, {"rack_id": ""}]
        self.beat("unwelcome", 0, **self.request() | self.episode.pick(*faults))
        self.beat("unwelcome", self.episode.pick(-3, -2, -1, 1))

    def heartbeat(self) -> None:
        for member_id, member in self.episode.some(list(self.members.items())) if self.members else []:
            epoch = self.episode.mostly(member["generation"], member["generation"] + 1, member["missed"])
            fields: Message = self.episode.mostly({"topic_partitions": member["owned"]}, {}, odds=0.3)
            if epoch != member["generation"]:
                fields = self.request() | {"topic_partitions": member["owned"]}
            elif self.episode.mostly(False, True):
                fields["subscribed_topic_names"] = self.episode.some(self.topics)
            self.beat(member_id, epoch, **fields)

    def leave(self) -> None:
        if self.members:
            self.beat(self.episode.pick(*self.members), -1)


def _topics(episode: Episode) -> list[str]:
    return [episode.create_topic(suffix, count)["name"] for suffix, count in (("a", 2), ("b", 5))]


def offsets(episode: Episode) -> None:
    group = Group(episode, _topics(episode))
    for _ in range(100):
        episode.pick(*group.steps())()


def classic_group(episode: Episode) -> None:
    group = ClassicGroup(episode, _topics(episode))
    membership = [group.join, group.leave, group.restart, group.join_badly, group.heartbeat, group.sync]
    for _ in range(150):
        episode.pick(*membership, *group.steps())()


def consumer_group(episode: Episode) -> None:
    group = ConsumerGroup(episode, _topics(episode))
    membership = [group.join, group.leave, group.join_badly, *[group.heartbeat] * 5]
    for _ in range(150):
        episode.pick(*membership, *group.steps())()
