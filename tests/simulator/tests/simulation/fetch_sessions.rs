//! Incremental fetches, of consumers and of followers.

use skidway_protocol::ErrorCode;
use skidway_protocol::messages::FetchRequest;
use skidway_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use skidway_simulator::{Fate, checked, text};

use crate::requests::plain;
use crate::stage::{A, B, C, Stage, TOPIC, play, spec};

#[derive(Clone, Copy, Default)]
struct Session {
    id: i32,
    epoch: i32,
}

impl Session {
    /// Sends only these positions. Gives each partition in the reply, with its error and whether it has records.
    async fn fetch(&mut self, s: &Stage, moved: &[(i32, i64)], forgotten: &[i32]) -> Result<Vec<Entry>, ErrorCode> {
        let position = |&(index, offset): &(i32, i64)| {
            FetchPartition::default().with_partition(index).with_fetch_offset(offset).with_partition_max_bytes(1 << 20)
        };
        let topic = FetchTopic::default().with_topic(text(TOPIC).into());
        let forgotten = ForgottenTopic::default().with_topic(text(TOPIC).into()).with_partitions(forgotten.to_vec());
        let request = FetchRequest::default()
            .with_session_id(self.id)
            .with_session_epoch(self.epoch)
            .with_min_bytes(1)
            .with_max_wait_ms(100)
            .with_topics(vec![topic.with_partitions(moved.iter().map(position).collect())])
            .with_forgotten_topics_data(vec![forgotten]);
        let response = s.client.call(A, 12, request).await?;
        checked(response.error_code)?;
        *self = Self { id: response.session_id, epoch: self.epoch + 1 };
        let partitions = response.responses.into_iter().flat_map(|topic| topic.partitions);
        Ok(partitions.map(|at| (at.partition_index, checked(at.error_code), !at.records.unwrap().is_empty())).collect())
    }
}

type Entry = (i32, Result<(), ErrorCode>, bool);

#[test]
fn a_consumers_session_reports_only_what_changed_and_ends_with_its_broker() {
    play(spec(), async |s| {
        s.client.create_topic(TOPIC, &[&[A.0, B.0, C.0][..]; 3], &[]).await;
        s.healthy().await;
        let mut session = Session::default();
        assert_eq!(session.fetch(&s, &[(0, 0), (1, 0), (2, 0)], &[]).await.unwrap().len(), 3);
        assert_eq!(session.fetch(&s, &[], &[]).await, Ok(vec![]));
        for index in [1, 2] {
            s.client.produce(A, 11, (TOPIC, index), None, &plain("m")).await.unwrap();
        }
        let mut replayed = session;
        assert_eq!(session.fetch(&s, &[], &[2]).await, Ok(vec![(1, Ok(()), true)]));
        assert_eq!(replayed.fetch(&s, &[], &[]).await, Err(ErrorCode::InvalidFetchSessionEpoch));
        assert_eq!(session.fetch(&s, &[], &[]).await, Ok(vec![(1, Ok(()), true)]), "its position has not moved");
        assert_eq!(session.fetch(&s, &[(1, 1)], &[]).await, Ok(vec![]));
        s.elect(B).await;
        assert_eq!(session.fetch(&s, &[], &[]).await, Ok(vec![(0, Err(ErrorCode::NotLeaderOrFollower), false)]));
        s.kill(A);
        s.revive(A).await;
        assert_eq!(session.fetch(&s, &[], &[]).await, Err(ErrorCode::FetchSessionIdNotFound));
    });
}

#[test]
fn a_follower_whose_reply_was_lost_starts_a_new_session_and_misses_no_partition() {
    play(spec(), async |s| {
        s.client.create_topic(TOPIC, &[&[A.0, B.0][..]; 3], &[]).await;
        s.healthy().await;
        let reply = s.hold_replies("FollowerFetch", B, Fate::Lost);
        s.send_with_acks_1(A, "m").await.unwrap();
        s.until("the reply is lost", || reply.has_caught()).await;
        s.ends_with("m").await;
        assert!(s.client.produce(A, 11, (TOPIC, 2), None, &plain("n")).await.is_ok());
        assert_eq!(s.partition().partition_epoch, 0);
    });
}
