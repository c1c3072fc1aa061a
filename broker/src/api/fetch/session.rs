//! Fetch sessions (KIP-227): the broker remembers what a client reads, so requests and replies list only changes.
//!
//! A fetch outside any session gets one that lasts for that request. A partition is read only when it is due: the
//! client moved its position, the partition changed, or the last read left something behind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use skidway_protocol::acl::Operation::Read;
use skidway_protocol::messages::FetchRequest;
use skidway_protocol::{ErrorCode, LeaderEpoch, Offset, PartitionId, TopicId};

use super::Outcome;
use crate::api::Call;
use crate::api::wire::known_epoch;
use crate::metadata::{Image, Topic};
use crate::replica::Watch;
use crate::security::{Resource, Rights};

const OPEN_EPOCH: i32 = 0;
const CLOSE_EPOCH: i32 = -1;
/// A full cache gives up a session only if it was unused for this long.
const EVICT_AFTER_MS: u64 = 120_000;
/// No topic has a longer one.
const MAX_NAME_BYTES: usize = 249;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TopicKey {
    Name(Arc<str>),
    Id(TopicId),
}

pub(super) type Key = (TopicKey, i32);

#[derive(Clone, Default)]
pub(super) struct Entry {
    pub offset: Offset,
    pub leader_epoch: Option<LeaderEpoch>,
    pub last_epoch: Option<LeaderEpoch>,
    pub max_bytes: usize,
    /// Lower turns are read first, and a partition that gave records goes to the back, so that none starves.
    turn: u64,
    resolved: Option<(TopicId, Arc<str>)>,
    /// The start, last stable offset and high watermark that the client was last told.
    reported: Option<[Offset; 3]>,
}

#[derive(Default)]
pub(super) struct Session {
    /// Zero if it ends with this request.
    pub id: i32,
    pub watch: Arc<Watch>,
    next_epoch: i32,
    uses_ids: bool,
    last_turn: u64,
    entries: BTreeMap<Key, Entry>,
    keys: BTreeMap<PartitionId, Key>,
    due: BTreeSet<Key>,
}

#[derive(Default)]
pub(crate) struct FetchSessions(Mutex<BTreeMap<i32, Slot>>);

struct Slot {
    /// None during a request.
    session: Option<Session>,
    used_ms: u64,
    partitions: usize,
}

impl FetchSessions {
    pub(super) fn check_out(&self, call: &Call, request: &FetchRequest) -> Result<Session, ErrorCode> {
        let uses_ids = call.version >= 13;
        let mut session = match (request.session_id, request.session_epoch) {
            (0, CLOSE_EPOCH) => Session::default(),
            (id, epoch @ (OPEN_EPOCH | CLOSE_EPOCH)) => {
                self.0.lock().remove(&id);
                let wanted = epoch == OPEN_EPOCH && !request.topics.is_empty();
                Session { id: if wanted { self.reserve(call) } else { 0 }, uses_ids, ..Session::default() }
            }
            (id, epoch) => {
                let mut sessions = self.0.lock();
                let slot = &mut sessions.get_mut(&id).ok_or(ErrorCode::FetchSessionIdNotFound)?.session;
                if slot.as_ref().is_some_and(|session| session.next_epoch == epoch && session.uses_ids != uses_ids) {
                    return Err(ErrorCode::FetchSessionTopicIdError);
                }
                slot.take_if(|session| session.next_epoch == epoch).ok_or(ErrorCode::InvalidFetchSessionEpoch)?
            }
        };
        session.next_epoch = session.next_epoch.checked_add(1).unwrap_or(1);
        let before = session.entries.len();
        session.update(request, uses_ids);
        // A client could otherwise grow a session without end, with partitions that do not exist.
        let has_long_name = || request.topics.iter().any(|topic| topic.topic.len() > MAX_NAME_BYTES);
        if session.id != 0 && (has_long_name() || (session.entries.len() != before && !self.resize(call, &session))) {
            self.0.lock().remove(&std::mem::take(&mut session.id));
            if request.session_epoch != OPEN_EPOCH {
                return Err(ErrorCode::FetchSessionIdNotFound);
            }
        }
        if session.is_empty() {
            self.0.lock().remove(&std::mem::take(&mut session.id));
        }
        Ok(session)
    }

    pub(super) fn check_in(&self, session: Session, now_ms: u64) {
        if session.id != 0
            && let Some(slot) = self.0.lock().get_mut(&session.id)
        {
            (slot.session, slot.used_ms) = (Some(session), now_ms);
        }
    }

    /// Says whether all sessions still fit.
    fn resize(&self, call: &Call, session: &Session) -> bool {
        let mut sessions = self.0.lock();
        sessions.entry(session.id).and_modify(|slot| slot.partitions = session.entries.len());
        let limit = call.broker.fixed_settings.max_incremental_fetch_session_cache_partitions as usize;
        sessions.values().map(|slot| slot.partitions).sum::<usize>() <= limit
    }

    /// A new session's id, or zero if the cache is full of sessions in use.
    fn reserve(&self, call: &Call) -> i32 {
        let (host, mut sessions) = (&call.broker.host, self.0.lock());
        let now_ms = host.monotonic_ms();
        sessions.retain(|_, slot| now_ms.saturating_sub(slot.used_ms) < EVICT_AFTER_MS);
        let id = (host.random() >> 33) as i32;
        let is_full = sessions.len() >= call.broker.fixed_settings.max_incremental_fetch_session_cache_slots as usize;
        if is_full || id == 0 || sessions.contains_key(&id) {
            return 0;
        }
        sessions.insert(id, Slot { session: None, used_ms: now_ms, partitions: 0 });
        id
    }
}

impl Session {
    fn update(&mut self, request: &FetchRequest, uses_ids: bool) {
        let topic_key = |name: &str, id| if uses_ids { TopicKey::Id(TopicId(id)) } else { TopicKey::Name(name.into()) };
        for topic in &request.forgotten_topics_data {
            let topic_key = topic_key(&topic.topic, topic.topic_id);
            for &index in &topic.partitions {
                let resolved = self.entries.remove(&(topic_key.clone(), index)).and_then(|entry| entry.resolved);
                resolved.and_then(|(topic, _)| self.keys.remove(&PartitionId { topic, index }));
            }
        }
        for topic in &request.topics {
            let topic_key = topic_key(&topic.topic, topic.topic_id);
            for wanted in &topic.partitions {
                let key = (topic_key.clone(), wanted.partition);
                self.last_turn += 1;
                let entry =
                    self.entries.entry(key.clone()).or_insert(Entry { turn: self.last_turn, ..Entry::default() });
                entry.offset = Offset(wanted.fetch_offset);
                entry.leader_epoch = known_epoch(wanted.current_leader_epoch);
                entry.last_epoch = known_epoch(wanted.last_fetched_epoch);
                entry.max_bytes = wanted.partition_max_bytes.max(0) as usize;
                self.due.insert(key);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The partitions to read now, in turn.
    pub fn take_due(&mut self) -> Vec<Key> {
        self.due.extend(self.watch.take().iter().filter_map(|id| self.keys.get(id)).cloned());
        let mut due: Vec<_> =
            std::mem::take(&mut self.due).into_iter().filter(|key| self.entries.contains_key(key)).collect();
        due.sort_by_cached_key(|key| self.entries[key].turn);
        due
    }

    pub fn keep_due(&mut self, key: Key) {
        self.due.insert(key);
    }

    pub fn resolve(&mut self, image: &Image, rights: &Rights, key: &Key) -> Result<(Arc<Topic>, &Entry), ErrorCode> {
        let entry = self.entries.get_mut(key).expect("only entries are due");
        let topic = match (&key.0, &entry.resolved) {
            (TopicKey::Name(name), _) => image.topic(name).ok_or(ErrorCode::UnknownTopicOrPartition),
            (TopicKey::Id(id), None) => image.topics.get(id).ok_or(ErrorCode::UnknownTopicId),
            (TopicKey::Id(id), Some((_, name))) => image.topics.get(id).ok_or(match image.topic(name) {
                Some(_) => ErrorCode::InconsistentTopicId,
                None => ErrorCode::UnknownTopicOrPartition,
            }),
        };
        // With every read, since an ACL may be removed while a session lasts.
        let name = match (&key.0, topic) {
            (TopicKey::Name(name), _) => name,
            (TopicKey::Id(_), topic) => &topic?.name,
        };
        rights.check(Read, Resource::Topic(name)).map_err(|refusal| refusal.code())?;
        let topic = topic?;
        if entry.resolved.as_ref().is_none_or(|(id, _)| *id != topic.id) {
            entry.resolved = Some((topic.id, topic.name.clone()));
            self.keys.insert(PartitionId { topic: topic.id, index: key.1 }, key.clone());
        }
        Ok((topic.clone(), entry))
    }

    /// Leaves out the partitions that have nothing to tell the client, and puts the rest in turn.
    pub fn worth_reporting(&mut self, outcomes: BTreeMap<Key, Outcome>) -> Vec<(Key, Outcome)> {
        let mut outcomes: Vec<_> = outcomes.into_iter().collect();
        outcomes.sort_by_cached_key(|(key, _)| self.entries[key].turn);
        outcomes.retain(|(key, outcome)| {
            let entry = self.entries.get_mut(key).expect("only entries are read");
            let marks =
                outcome.as_ref().ok().map(|fetched| [fetched.start, fetched.last_stable, fetched.high_watermark]);
            let changed = std::mem::replace(&mut entry.reported, marks) != marks;
            let Ok(fetched) = outcome else { return true };
            if fetched.records.len() > 0 {
                self.last_turn += 1;
                entry.turn = self.last_turn;
            }
            changed || fetched.records.len() > 0 || fetched.read_from.is_some() || fetched.diverged.is_some()
        });
        outcomes
    }
}
