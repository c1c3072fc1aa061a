//! What the files of a log are called.

use skidway_protocol::Offset;

pub const LOG: &str = "log";
pub const OFFSET_INDEX: &str = "index";
pub const TIME_INDEX: &str = "timeindex";
pub const ABORT_INDEX: &str = "txnindex";
pub const SNAPSHOT: &str = "snapshot";
pub const SEGMENT_FILES: [&str; 4] = [LOG, OFFSET_INDEX, TIME_INDEX, ABORT_INDEX];

pub const TOPIC_ID: &str = "partition.metadata";
pub const EPOCHS: &str = "leader-epoch-checkpoint";
pub const CHECKPOINT: &str = "skidway.checkpoint";
pub const FLUSH_NOTE: &str = "skidway.flushed";
/// Present once the log may skip offsets. Until then, a gap is damage.
pub const SPARSE: &str = "skidway.sparse";

/// Present while a cut or a new checkpoint is visible and not yet synced, in case the process dies just then.
pub const UNSYNCED: &str = "unsynced.tmp";

pub fn numbered(offset: Offset, extension: &str) -> String {
    format!("{:020}.{extension}", offset.0)
}

/// A file of the segment that swap number `swap` puts in place.
pub fn cleaned(base: Offset, extension: &str, swap: u64) -> String {
    format!("{}.{swap}.cleaned", numbered(base, extension))
}

/// A file that waits to be unlinked. `serial` keeps it apart from any later file of the same segment.
pub fn deleted(base: Offset, extension: &str, serial: u64) -> String {
    format!("{}.{serial}.deleted", numbered(base, extension))
}

pub fn is_temporary(name: &str) -> bool {
    [".cleaned", ".deleted", ".tmp"].iter().any(|suffix| name.ends_with(suffix))
}

pub fn parse_numbered(name: &str) -> Option<(Offset, &str)> {
    let (digits, extension) = name.split_once('.')?;
    (digits.len() == 20 && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(())?;
    Some((Offset(digits.parse().ok()?), extension))
}
