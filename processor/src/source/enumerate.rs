//! The splits of a job's sources: where new ones start and end, and whether old ones can go on.
//!
//! It runs before each attempt, and its changes commit before a record is read. A position that the
//! log no longer holds fails the job, naming the gap, unless the user has asked to skip it.

use std::collections::{BTreeMap, BTreeSet};

use skidway_plan::{Bound, Feed, JobPlan, OperatorId, SourceSpec, Startup};
use skidway_protocol::{LeaderEpoch, Offset, PartitionId, TopicId};

use crate::rows::Watermark;
use crate::state::{Split, SplitState};
use crate::{Failure, Log, OffsetAt, Position, Topic};

type Splits = BTreeMap<Split, SplitState>;

/// The splits as they should be now, given those that were restored. Only a job's first start obeys the
/// startup modes: whatever is found later is read from its beginning.
pub(crate) async fn enumerate(
    log: &dyn Log,
    plan: &JobPlan,
    restored: &Splits,
    is_first_start: bool,
    skip_lost: bool,
) -> Result<Splits, Failure> {
    let mut splits = Splits::new();
    for (source, spec) in Vec::from_iter(plan.sources()) {
        if let Feed::Generated(generator) = &spec.feed {
            let (split, end) = (Split { source, topic: String::new(), partition: 0 }, generator.rows.map(Offset));
            let fresh =
                SplitState { topic: TopicId::NONE, position: unread(Offset::ZERO), end, watermark: Watermark::START };
            splits.insert(split.clone(), restored.get(&split).copied().unwrap_or(fresh));
            continue;
        }
        let known = restored.keys().filter(|split| split.source == source).map(|split| split.topic.clone());
        let found = if is_first_start || discovers(spec) { topics(log, plan, spec) } else { spec.topics.clone() };
        let names: BTreeSet<_> = known.chain(found).collect();
        for name in &names {
            let known: Vec<_> = of_topic(restored, source, name).collect();
            if !known.is_empty() && known.iter().all(|(_, state)| state.is_finished()) {
                splits.extend(known.into_iter().map(|(split, state)| (split.clone(), *state)));
                continue;
            }
            let Some(topic) = log.topic(name) else {
                let gone = format!("topic {name}, which table `{}` reads, does not exist", spec.table);
                if spec.topics.contains(name) {
                    return Err(Failure::Fatal(gone));
                } else if !known.is_empty() {
                    lose(gone, skip_lost)?;
                }
                continue;
            };
            let enumerator = Enumerator { log, source, spec, name, topic, skip_lost };
            let is_new = known.is_empty() && (is_first_start || spec.topics.contains(name));
            splits.extend(if is_new { enumerator.start().await? } else { enumerator.resume(&known).await? });
        }
    }
    Ok(splits)
}

/// Whether a source that discovers partitions has some that it is not reading.
pub(crate) fn has_new_partitions(log: &dyn Log, plan: &JobPlan, splits: &Splits) -> bool {
    plan.sources().filter(|(_, spec)| discovers(spec)).any(|(source, spec)| {
        let grown = |name: &String| {
            log.topic(name).is_some_and(|topic| topic.partitions as usize > of_topic(splits, source, name).count())
        };
        topics(log, plan, spec).iter().any(grown)
    })
}

/// A pattern passes over the job's dead-letter topic, whose records would go round for ever.
fn topics(log: &dyn Log, plan: &JobPlan, spec: &SourceSpec) -> Vec<String> {
    let Feed::Matching(pattern) = &spec.feed else { return spec.topics.clone() };
    let is_read = |name: &String| pattern.matches(name) && plan.settings.dead_letter_topic.as_ref() != Some(name);
    log.topic_names().into_iter().filter(is_read).collect()
}

fn lose(gap: String, skip_lost: bool) -> Result<(), Failure> {
    if !skip_lost {
        return Err(Failure::Fatal(format!("{gap}; `skidway job resume --skip-lost` goes on from what is there")));
    }
    tracing::warn!("skipping lost input: {gap}");
    Ok(())
}

fn discovers(spec: &SourceSpec) -> bool {
    spec.discovery_interval_ms.is_some() && spec.bound == Bound::Unbounded
}

fn of_topic<'a>(
    splits: &'a Splits,
    source: OperatorId,
    name: &str,
) -> impl Iterator<Item = (&'a Split, &'a SplitState)> {
    let split = |partition| Split { source, topic: name.into(), partition };
    splits.range(split(0)..=split(i32::MAX))
}

/// One topic of one source.
struct Enumerator<'a> {
    log: &'a dyn Log,
    source: OperatorId,
    spec: &'a SourceSpec,
    name: &'a str,
    topic: Topic,
    skip_lost: bool,
}

impl Enumerator<'_> {
    async fn start(&self) -> Result<Splits, Failure> {
        if let Startup::SpecificOffsets(offsets) = &self.spec.startup {
            self.check_partitions(offsets)?;
        }
        if let Bound::SpecificOffsets(offsets) = &self.spec.bound {
            self.check_partitions(offsets)?;
        }
        let mut splits = Splits::new();
        for index in 0..self.topic.partitions {
            splits.extend([self.open(index, self.first_offset(index).await?).await?]);
        }
        Ok(splits)
    }

    async fn resume(&self, known: &[(&Split, &SplitState)]) -> Result<Splits, Failure> {
        let mut splits = Splits::new();
        let recreated = known.iter().any(|(_, state)| state.topic != self.topic.id);
        if recreated {
            self.lose(format!("topic {} was deleted and created again, so what was unread is lost", self.name))?;
        } else {
            for (split, state) in known {
                let position =
                    if state.is_finished() { state.position } else { self.checked(split, state.position).await? };
                splits.insert((*split).clone(), SplitState { position, ..**state });
            }
        }
        if recreated || discovers(self.spec) {
            for index in splits.len() as i32..self.topic.partitions {
                splits.extend([self.open(index, self.offset(index, OffsetAt::Start).await?).await?]);
            }
        }
        Ok(splits)
    }

    async fn open(&self, partition: i32, offset: Offset) -> Result<(Split, SplitState), Failure> {
        let end = match &self.spec.bound {
            Bound::Unbounded => None,
            Bound::Latest => Some(self.offset(partition, OffsetAt::End).await?),
            Bound::Timestamp(millis) => Some(self.offset(partition, OffsetAt::Timestamp(*millis)).await?),
            Bound::GroupOffsets => Some(self.group_offset(partition).await?.unwrap_or(offset)),
            Bound::SpecificOffsets(offsets) => Some(offsets.get(&partition).copied().map_or(offset, Offset)),
        };
        let state = SplitState { topic: self.topic.id, position: unread(offset), end, watermark: Watermark::START };
        Ok((self.split(partition), state))
    }

    async fn first_offset(&self, index: i32) -> Result<Offset, Failure> {
        let at = match &self.spec.startup {
            Startup::Earliest => OffsetAt::Start,
            Startup::Latest => OffsetAt::End,
            Startup::Timestamp(millis) => OffsetAt::Timestamp(*millis),
            Startup::GroupOffsets { reset_to_latest: true } => return self.resumed_or(index, OffsetAt::End).await,
            Startup::GroupOffsets { reset_to_latest: false } => return self.resumed_or(index, OffsetAt::Start).await,
            Startup::SpecificOffsets(offsets) => match offsets.get(&index) {
                Some(&offset) => return Ok(self.checked(&self.split(index), unread(Offset(offset))).await?.offset),
                None => return self.resumed_or(index, OffsetAt::Start).await,
            },
        };
        self.offset(index, at).await
    }

    /// The group's offset if the log holds it, else `reset`.
    async fn resumed_or(&self, index: i32, reset: OffsetAt) -> Result<Offset, Failure> {
        // The group is asked first, so that its offset is not ahead of an end that was read earlier.
        let committed = self.group_offset(index).await?;
        let held = self.offset(index, OffsetAt::Start).await?..=self.offset(index, OffsetAt::End).await?;
        match committed.filter(|offset| held.contains(offset)) {
            Some(offset) => Ok(offset),
            None => self.offset(index, reset).await,
        }
    }

    /// `position` if the log still holds it, else the nearest that it does hold.
    async fn checked(&self, split: &Split, mut position: Position) -> Result<Position, Failure> {
        let offset = position.offset;
        let start = self.offset(split.partition, OffsetAt::Start).await?;
        if offset < start {
            self.lose(format!("offsets {offset} to {} of {split} were deleted before they were read", start - 1))?;
            return Ok(unread(start));
        }
        if offset == start {
            // Nothing that was read is left to compare with.
            return Ok(unread(start));
        }
        if position.leader_epoch != LeaderEpoch::NONE {
            let (epoch, end) = self.log.end_of_epoch(self.partition(split.partition), position.leader_epoch).await?;
            if !position.survives((epoch, end)) {
                self.lose(format!("{split} has lost records below offset {offset}, which the job had read"))?;
                position = unread(end.clamp(start, offset));
            }
        }
        let end = self.offset(split.partition, OffsetAt::End).await?;
        if position.offset > end {
            self.lose(format!("{split} ends at offset {end}, before the job's position {offset}"))?;
            position = unread(end);
        }
        Ok(position)
    }

    fn lose(&self, gap: String) -> Result<(), Failure> {
        lose(gap, self.skip_lost)
    }

    fn check_partitions(&self, offsets: &BTreeMap<i32, i64>) -> Result<(), Failure> {
        match offsets.keys().find(|index| !(0..self.topic.partitions).contains(index)) {
            Some(index) => Err(Failure::Fatal(format!(
                "table `{}` gives an offset for partition {index}, which topic {} does not have",
                self.spec.table, self.name
            ))),
            None => Ok(()),
        }
    }

    async fn group_offset(&self, index: i32) -> Result<Option<Offset>, Failure> {
        let Some(group) = &self.spec.group_id else { return Ok(None) };
        self.log.group_offset(group, self.partition(index)).await
    }

    async fn offset(&self, index: i32, at: OffsetAt) -> Result<Offset, Failure> {
        self.log.offset(self.partition(index), at).await
    }

    fn partition(&self, index: i32) -> PartitionId {
        self.topic.partition(index)
    }

    fn split(&self, partition: i32) -> Split {
        Split { source: self.source, topic: self.name.into(), partition }
    }
}

fn unread(offset: Offset) -> Position {
    Position { offset, leader_epoch: LeaderEpoch::NONE }
}
