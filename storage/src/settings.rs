//! The settings of a data directory, as opposed to those of a topic.

use skidway_config::NodeSettings;
use skidway_protocol::NodeId;
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreSettings {
    pub node_id: NodeId,
    /// The id that the directory gets if it has none yet. It should be random.
    pub new_directory_id: Uuid,
    /// Segment and index files that are kept open, over all logs. Reads in progress may hold more.
    pub max_open_files: usize,
    /// Clients' batches are refused while less than this is free.
    pub min_free_bytes: u64,
    /// Held in a file, and given up when a full disk would stop a checkpoint.
    pub reserve_bytes: u64,
    /// A log that has grown by this much is checkpointed at its next flush, which bounds the work of recovery.
    pub checkpoint_bytes: u64,
    /// How much data below the recovery point is checked when a log is opened.
    pub recheck_bytes: u64,
    /// Memory for the keys of one compaction pass.
    pub cleaner_buffer_bytes: usize,
    /// Producers without an open transaction that one log remembers.
    pub max_producers: usize,
}

impl StoreSettings {
    pub fn new(node: &NodeSettings, new_directory_id: Uuid) -> Self {
        Self {
            node_id: NodeId(node.node_id),
            new_directory_id,
            max_open_files: node.log_max_open_files as usize,
            min_free_bytes: node.log_min_free_bytes as u64,
            reserve_bytes: node.log_reserve_bytes as u64,
            checkpoint_bytes: node.log_checkpoint_bytes as u64,
            recheck_bytes: node.log_recovery_recheck_bytes as u64,
            cleaner_buffer_bytes: node.log_cleaner_dedupe_buffer_size as usize,
            max_producers: node.log_max_producers as usize,
        }
    }
}
