//! A partitioner that goes by location. A key such as `berlin/meter-7` is written to a partition whose leader is in the
//! rack `berlin`, so that readers there need no other rack. Leaders move, so this keeps no order among a key's records.
//!
//! The job uses it from Rust, `by-rack.sql` from SQL, and `topic produce --custom-partitioner` from the command line.

use skidway_sdk::{Bytes, Job, Module, Outgoing, Partition, Sink, Source};

fn by_rack(record: &Outgoing<'_>, partitions: &[Partition]) -> u32 {
    let key = record.key.unwrap_or_default();
    let rack = key.split(|byte| *byte == b'/').next();
    let is_near = |partition: &&Partition| partition.rack.as_deref().map(str::as_bytes) == rack;
    let mut choices: Vec<_> = partitions.iter().filter(is_near).collect();
    if choices.is_empty() {
        choices.extend(partitions);
    }
    let hash = key.iter().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add((*byte).into()));
    choices[hash as usize % choices.len()].index
}

fn route(job: &Job) {
    job.name("rack-router")
        .source(Source::upserts("meters", Bytes, Bytes))
        .sink(Sink::upserts("meters_by_rack", Bytes, Bytes).partitioner(by_rack));
}

pub fn module() -> Module {
    Module::new().job(route).partitioner("by_rack", by_rack)
}

skidway_sdk::export!(module);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_stays_in_its_rack_if_that_leads_a_partition() {
        let racks = [Some("berlin"), Some("paris"), None, Some("berlin")];
        let partitions: Vec<_> = (0..).zip(racks).map(|(index, rack)| Partition::new(index, Some(1), rack)).collect();
        let choose = |key: &str| by_rack(&Outgoing::new("meters", Some(key.as_bytes()), None), &partitions);
        assert_eq!(["paris/1", "paris/2", "berlin/1", "berlin/2"].map(choose), [1, 1, 0, 3]);
        assert_eq!(["rome/1", "rome/2", "rome/3", "rome/4"].map(choose).iter().sum::<u32>(), 6);
    }
}
