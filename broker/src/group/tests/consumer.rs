use std::collections::BTreeSet;

use kafka_protocol::ResponseError::*;
use skidway_protocol::messages::ConsumerGroupHeartbeatRequest as Request;
use skidway_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use uuid::Uuid;

use super::*;
use crate::group::embedded;

/// A client of the consumer protocol, which takes on each assignment as soon as it is told.
#[derive(Clone, Default)]
struct Consumer {
    id: String,
    instance: Option<&'static str>,
    regex: Option<&'static str>,
    epoch: i32,
    owned: BTreeSet<(Uuid, i32)>,
}

impl Consumer {
    fn new(id: impl ToString) -> Self {
        Self { id: id.to_string(), ..Self::default() }
    }

    fn request(&self) -> Request {
        let owned = self
            .owned
            .iter()
            .map(|(id, index)| TopicPartitions::default().with_topic_id(*id).with_partitions(vec![*index]));
        Request::default()
            .with_group_id(GroupId(text("g")))
            .with_member_id(text(&self.id))
            .with_member_epoch(self.epoch)
            .with_instance_id(self.instance.map(text))
            .with_rebalance_timeout_ms(REBALANCE_MS as i32)
            .with_subscribed_topic_names(self.regex.is_none().then(|| vec![TopicName(text("in"))]))
            .with_subscribed_topic_regex(self.regex.map(text))
            .with_topic_partitions(Some(owned.collect()))
    }

    fn send(&mut self, groups: &mut Groups, request: &Request) -> Result<usize, ErrorCode> {
        let reply = groups.step(|shard, step| shard.consumer_heartbeat(step, request, 1, CLIENT));
        let reply = reply.map_err(|refusal| refusal.code)?;
        self.epoch = reply.member_epoch;
        if let Some(assignment) = reply.assignment {
            let topics = assignment.topic_partitions.iter();
            self.owned =
                topics.flat_map(|topic| topic.partitions.iter().map(|index| (topic.topic_id, *index))).collect();
        }
        Ok(self.owned.len())
    }

    /// Returns how many partitions it then owns.
    fn beat(&mut self, groups: &mut Groups) -> Result<usize, ErrorCode> {
        self.send(groups, &self.request())
    }

    fn leave(&mut self, groups: &mut Groups, epoch: i32) {
        self.send(groups, &self.request().with_member_epoch(epoch)).unwrap();
    }

    fn claim(&self) -> Claim<'_> {
        Claim { member_id: &self.id, instance_id: None, generation: self.epoch }
    }
}

#[test]
fn a_partition_moves_only_after_its_owner_has_given_it_up() {
    let mut groups = groups();
    let (mut a, mut b) = (Consumer::new("a"), Consumer::new("b"));
    assert_eq!((a.beat(&mut groups), b.beat(&mut groups)), (Ok(4), Ok(0)));
    assert_eq!((a.beat(&mut groups), a.epoch, b.beat(&mut groups)), (Ok(2), 2, Ok(0)));
    assert_eq!(groups.listed().unwrap(), "consumer Reconciling");
    assert_eq!((a.beat(&mut groups), a.epoch, b.beat(&mut groups)), (Ok(2), 3, Ok(2)));
    assert_eq!(groups.listed().unwrap(), "consumer Stable");
    let length = groups.log_length();
    a.beat(&mut groups).unwrap();
    assert_eq!(groups.log_length(), length);
}

#[test]
fn a_member_that_unsubscribes_while_it_gives_up_partitions_is_told_to_give_up_the_rest() {
    let mut groups = groups();
    let (mut a, mut b) = (Consumer::new("a"), Consumer::new("b"));
    a.beat(&mut groups).and(b.beat(&mut groups)).unwrap();
    let unsubscribe = a.request().with_subscribed_topic_names(Some(Vec::new()));
    assert_eq!(a.beat(&mut groups), Ok(2));
    assert_eq!((a.send(&mut groups, &unsubscribe), b.beat(&mut groups)), (Ok(0), Ok(0)));
    a.send(&mut groups, &a.request().with_subscribed_topic_names(None)).unwrap();
    assert_eq!(b.beat(&mut groups), Ok(4));
}

#[test]
fn a_member_that_does_not_give_up_its_partitions_in_time_is_removed() {
    let mut groups = groups();
    let (mut stuck, mut b) = (Consumer::new("a"), Consumer::new("b"));
    stuck.beat(&mut groups).unwrap();
    for _ in 0..6 {
        assert_eq!(b.beat(&mut groups), Ok(0));
        stuck.clone().beat(&mut groups).unwrap();
        groups.advance(REBALANCE_MS / 6);
    }
    assert_eq!((b.beat(&mut groups), stuck.beat(&mut groups)), (Ok(4), Err(UnknownMemberId)));
}

#[test]
fn a_member_that_missed_one_reply_goes_on_and_any_other_epoch_is_fenced() {
    let mut groups = groups();
    let mut a = Consumer::new("a");
    a.beat(&mut groups).unwrap();
    let mut stale = a.clone();
    for partitions in [5, 6] {
        groups.put_topic("in", partitions);
        groups.announce_topics();
        a.clone().beat(&mut groups).unwrap();
        assert_eq!(a.beat(&mut groups), Ok(partitions));
    }
    assert_eq!(stale.beat(&mut groups), Err(FencedMemberEpoch));
    assert_eq!(Consumer { epoch: 9, ..a }.beat(&mut groups), Err(FencedMemberEpoch));
}

/// P14: a paused consumer loses its partition, then commits.
#[test]
fn an_old_epoch_may_commit_only_for_partitions_held_ever_since() {
    let mut groups = groups();
    let (mut a, mut b) = (Consumer::new("a"), Consumer::new("b"));
    a.beat(&mut groups).unwrap();
    let paused = a.clone();
    b.beat(&mut groups).and(a.beat(&mut groups)).and(a.beat(&mut groups)).and(b.beat(&mut groups)).unwrap();
    let (kept, lost) = (a.owned.first().unwrap().1, b.owned.first().unwrap().1);
    b.leave(&mut groups, -1);
    assert_eq!(a.beat(&mut groups), Ok(4));
    groups.fail_over();
    assert_eq!(groups.commit_to(kept, 1, paused.claim(), Some(1)), Ok(()));
    assert_eq!(groups.commit_to(lost, 1, paused.claim(), Some(1)), Err(IllegalGeneration));
    assert_eq!(groups.commit_to(lost, 1, paused.claim(), None), Err(StaleMemberEpoch));
    assert_eq!(groups.commit_to(lost, 1, a.claim(), None), Ok(()));
}

#[test]
fn a_pattern_follows_whole_names_as_topics_come_and_go() {
    let mut groups = groups();
    let mut a = Consumer { regex: Some("in|log-.*|_.*"), ..Consumer::new("a") };
    assert_eq!(a.beat(&mut groups), Ok(4));
    for name in ["log-1", "inner", "__skidway-changelog"] {
        groups.put_topic(name, 2);
    }
    groups.announce_topics();
    assert_eq!(a.beat(&mut groups), Ok(6));
    groups.delete_topic("in");
    groups.announce_topics();
    assert_eq!(a.beat(&mut groups), Ok(2));
    for pattern in ["(", "a)(b"] {
        assert_eq!(Consumer { regex: Some(pattern), ..a.clone() }.beat(&mut groups), Err(InvalidRegularExpression));
    }
}

#[test]
fn a_faulty_heartbeat_creates_no_group() {
    let mut groups = groups();
    let mut a = Consumer::new("a");
    let request = a.request();
    assert_eq!(a.send(&mut groups, &request.clone().with_member_id(text(""))), Err(InvalidRequest));
    assert_eq!(a.send(&mut groups, &request.clone().with_subscribed_topic_names(None)), Err(InvalidRequest));
    assert_eq!(a.send(&mut groups, &request.clone().with_server_assignor(Some(text("x")))), Err(UnsupportedAssignor));
    assert_eq!(a.send(&mut groups, &request.with_member_epoch(3)), Err(GroupIdNotFound));
    assert_eq!(groups.listed(), None);
}

#[test]
fn a_static_member_that_restarts_gets_its_partitions_back_with_no_rebalance() {
    let mut groups = groups();
    let [mut old, mut new] = ["old", "new"].map(|id| Consumer { instance: Some("i"), ..Consumer::new(id) });
    old.beat(&mut groups).unwrap();
    assert_eq!(new.beat(&mut groups), Err(UnreleasedInstanceId));
    old.clone().leave(&mut groups, -2);
    assert_eq!((new.beat(&mut groups), new.epoch), (Ok(4), 2));
    assert_eq!(old.beat(&mut groups), Err(FencedInstanceId));
}

#[test]
fn a_live_classic_group_is_upgraded_and_downgraded_with_one_owner_per_partition() {
    let mut groups = groups();
    let assigned = |groups: &mut Groups, joined: &JoinGroupResponse| {
        let bytes = ready(groups.sync(joined, &[]).unwrap()).assignment;
        embedded::read_assignment(&bytes).unwrap().partitions.remove(0).1
    };
    let classic = ready(groups.join(""));
    let everything = embedded::write_assignment(&vec![("in".into(), vec![0, 1, 2, 3])]);
    ready(groups.sync(&classic, &[(&classic, &everything)]).unwrap());
    groups.commit(7, claim(&classic), None).unwrap();

    let mut new = Consumer::new("new");
    assert_eq!(new.beat(&mut groups), Ok(0));
    groups.fail_over();
    assert_eq!((groups.heartbeat(claim(&classic)), groups.fetch(true)), (Err(RebalanceInProgress), Ok(7)));
    let mut cooperative = join_request(&classic.member_id, &["range"]);
    cooperative.protocols[0].metadata = subscription(&[0, 1, 2, 3]);
    let classic = ready(groups.join_with(&cooperative, 9).unwrap());
    let kept = assigned(&mut groups, &classic);
    assert_eq!((kept.len(), new.beat(&mut groups)), (2, Ok(0)));
    cooperative.protocols[0].metadata = subscription(&kept);
    let classic = ready(groups.join_with(&cooperative, 9).unwrap());
    assert_eq!((new.beat(&mut groups), groups.heartbeat(claim(&classic))), (Ok(2), Ok(())));
    assert!(new.owned.iter().all(|(_, index)| !kept.contains(index)));

    new.leave(&mut groups, -1);
    groups.compact();
    groups.fail_over();
    assert_eq!(groups.listed().unwrap(), "classic PreparingRebalance");
    assert_eq!(groups.commit(8, claim(&classic), None), Ok(()));
    assert_eq!(ready(groups.join(&classic.member_id)).leader, classic.member_id);
    assert_eq!(groups.live_keys(), 2);
}

#[test]
fn data_in_an_assignment_prevents_an_upgrade_unless_the_assignor_is_a_stock_one() {
    for (assignor, expected) in [("stream", Err(GroupIdNotFound)), ("cooperative-sticky", Ok(4))] {
        let mut groups = groups();
        let classic = ready(groups.join_with(&join_request("", &[assignor]), 3).unwrap());
        let assignment = Writer::new(0, Style::Fixed).i32(0).bytes(b"data").finish().unwrap();
        ready(groups.sync(&classic, &[(&classic, &assignment)]).unwrap());
        let mut new = Consumer::new("new");
        let joined = new.beat(&mut groups);
        groups.leave(claim(&classic)).unwrap();
        assert_eq!(joined.and_then(|_| new.beat(&mut groups)), expected);
    }
}

#[test]
fn a_group_of_another_protocol_type_is_not_upgraded_until_it_is_empty() {
    let mut groups = groups();
    let worker = ready(groups.join_with(&join_request("", &["v"]).with_protocol_type(text("connect")), 3).unwrap());
    let mut a = Consumer::new("a");
    assert_eq!(a.beat(&mut groups), Err(GroupIdNotFound));
    groups.leave(claim(&worker)).unwrap();
    assert_eq!(a.beat(&mut groups), Ok(4));
    a.leave(&mut groups, -1);
    assert_eq!((ready(groups.join("")).generation_id, groups.live_keys()), (1, 0));
}

#[test]
fn no_partition_ever_has_two_owners_and_the_group_settles() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut groups = groups();
        let mut consumers: Vec<Consumer> = Vec::new();
        let mut partitions = 4;
        for turn in 0..120 {
            let at = random.usize(..consumers.len().max(1));
            match random.u8(..20) {
                _ if consumers.is_empty() => consumers.push(Consumer::new(turn)),
                0 | 1 if consumers.len() < 6 => consumers.push(Consumer::new(turn)),
                2 if consumers[at].epoch > 0 => consumers.swap_remove(at).leave(&mut groups, -1),
                3 => groups.fail_over(),
                4 => groups.compact(),
                5 => {
                    partitions += 1;
                    groups.put_topic("in", partitions);
                    groups.announce_topics();
                }
                // The reply is lost.
                6 | 7 if consumers[at].epoch > 0 => drop(consumers[at].clone().beat(&mut groups)),
                _ => match consumers[at].beat(&mut groups) {
                    Err(FencedMemberEpoch) => consumers[at] = Consumer::new(&consumers[at].id),
                    other => assert!(other.is_ok(), "seed {seed}: {other:?}"),
                },
            }
            let owned: Vec<_> = consumers.iter().flat_map(|consumer| &consumer.owned).collect();
            assert_eq!(owned.iter().collect::<BTreeSet<_>>().len(), owned.len(), "seed {seed}");
        }
        consumers.push(Consumer::new("last"));
        for _ in 0..5 {
            for consumer in &mut consumers {
                if consumer.beat(&mut groups).is_err() {
                    *consumer = Consumer::new(&consumer.id);
                }
            }
        }
        assert_eq!(groups.listed().unwrap(), "consumer Stable", "seed {seed}");
        assert_eq!(consumers.iter().map(|consumer| consumer.owned.len()).sum::<usize>(), partitions, "seed {seed}");
        groups.advance(SESSION_MS + 2 * SWEEP_MS);
        assert_eq!((groups.listed(), groups.live_keys()), (None, 0), "seed {seed}");
    }
}
