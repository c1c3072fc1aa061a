//! `SET`.

use jiff::tz::TimeZone;
use skidway_plan::JobSettings;

use super::Notices;
use super::kafka::is_topic_name;
use crate::error::{Result, refuse, suggestion};
use crate::function::clock::time_zone;
use crate::syntax::Setting;

/// Flink's upper bound on both parallelism and key groups.
const MAX_PARALLELISM: u16 = 1 << 15;

const HONOURED: [&str; 4] =
    ["pipeline.name", "parallelism.default", "pipeline.max-parallelism", "table.local-time-zone"];

/// Settings that can change a result, with the one value of each that describes what happens here.
const FIXED: [(&str, &str); 7] = [
    ("execution.runtime-mode", "streaming"),
    ("table.sql-dialect", "default"),
    ("table.exec.legacy-cast-behaviour", "disabled"),
    ("table.exec.sink.not-null-enforcer", "error"),
    ("table.exec.sink.type-length-enforcer", "ignore"),
    ("table.exec.emit.early-fire.enabled", "false"),
    ("table.exec.emit.late-fire.enabled", "false"),
];

/// Each of these, and each name under it, tunes something that Skidway does not have or does by itself.
const WITHOUT_EFFECT: [&str; 27] = [
    "execution.attached",
    "execution.buffer-timeout",
    "execution.checkpointing",
    "execution.target",
    "heartbeat",
    "high-availability",
    "jobmanager",
    "metrics",
    "pipeline.auto-watermark-interval",
    "pipeline.classpaths",
    "pipeline.jars",
    "pipeline.object-reuse",
    "pipeline.operator-chaining",
    "rest",
    "restart-strategy",
    "sql-client",
    "state",
    "table.display",
    "table.dml-sync",
    "table.dynamic-table-options.enabled",
    "table.exec.mini-batch",
    "table.exec.resource.default-parallelism",
    "table.exec.sink.keyed-shuffle",
    "table.exec.sink.upsert-materialize",
    "table.generated-code",
    "table.optimizer",
    "taskmanager",
];

pub(crate) struct Settings {
    pub job: JobSettings,
    pub zone: TimeZone,
    pub allowed_lateness_ms: i64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { job: JobSettings::default(), zone: TimeZone::UTC, allowed_lateness_ms: 0 }
    }
}

impl Settings {
    pub(crate) fn set(&mut self, setting: &Setting, notices: &mut Notices) -> Result<()> {
        let key = &*setting.key;
        let is_under =
            |family: &str| key.strip_prefix(family).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        match key {
            "pipeline.name" => self.job.name = Some(setting.value.clone()),
            "parallelism.default" => self.job.parallelism = Some(setting.number(1..=MAX_PARALLELISM)?),
            "pipeline.max-parallelism" => self.job.key_groups = Some(setting.number(1..=MAX_PARALLELISM)?),
            "table.local-time-zone" => match time_zone(&setting.value) {
                Some(zone) => self.zone = zone,
                None => return setting.invalid("a zone such as 'UTC', 'Europe/Paris' or 'GMT+08:00'"),
            },
            "table.exec.state.ttl" => {
                self.job.state_ttl_ms = Some(setting.bounded_duration_ms()?).filter(|&ttl| ttl > 0)
            }
            "skidway.allowed-lateness" => self.allowed_lateness_ms = setting.bounded_duration_ms()?,
            "skidway.state.memory" => self.job.state.memory_bytes = Some(memory_bytes(setting)?),
            "skidway.state.standby" => self.job.state.has_standby = setting.flag()?,
            "table.exec.source.idle-timeout" => self.job.idle_timeout_ms = Some(setting.duration_ms()?),
            "skidway.dead-letter-topic" if is_topic_name(&setting.value) => {
                self.job.dead_letter_topic = Some(setting.value.clone());
            }
            "skidway.dead-letter-topic" => return setting.invalid("a name of letters, digits, '.', '_' and '-'"),
            _ if is_under("execution.savepoint") || is_under("execution.state-recovery") => {
                return setting
                    .unsupported("Flink's state cannot be imported; choose a start with 'scan.startup.mode'");
            }
            _ if WITHOUT_EFFECT.into_iter().any(is_under) => _ = notices.without_effect.insert(key.into()),
            _ => match FIXED.iter().find(|(name, _)| *name == key) {
                Some((_, value)) if value.eq_ignore_ascii_case(&setting.value) => {}
                Some((_, value)) => return setting.unsupported(&format!("only '{value}' is")),
                None => {
                    let known = HONOURED.into_iter().chain(FIXED.map(|(name, _)| name)).chain(WITHOUT_EFFECT);
                    let advice = suggestion(
                        key,
                        known.chain([
                            "table.exec.source.idle-timeout",
                            "skidway.dead-letter-topic",
                            "skidway.allowed-lateness",
                            "skidway.state.memory",
                            "skidway.state.standby",
                            "table.exec.state.ttl",
                            "execution.checkpointing.interval",
                        ]),
                    );
                    return refuse(setting.key_at, format!("the setting '{key}' is unknown or not supported{advice}"));
                }
            },
        }
        Ok(())
    }
}

/// Flink's spelling of a size: its units are powers of 1024, and a bare number is bytes.
fn memory_bytes(setting: &Setting) -> Result<usize> {
    let text = setting.value.trim().to_ascii_lowercase();
    let (count, unit) = text.split_at(text.find(|ch: char| !ch.is_ascii_digit()).unwrap_or(text.len()));
    let unit_bytes = match unit.trim() {
        "" | "b" | "bytes" => Some(1),
        "k" | "kb" | "kibibytes" => Some(1 << 10),
        "m" | "mb" | "mebibytes" => Some(1 << 20),
        "g" | "gb" | "gibibytes" => Some(1 << 30),
        "t" | "tb" | "tebibytes" => Some(1 << 40),
        _ => None,
    };
    let bytes = count.parse::<usize>().ok().zip(unit_bytes).and_then(|(count, unit)| count.checked_mul(unit));
    bytes
        .filter(|bytes| *bytes >= 1 << 20)
        .map_or_else(|| setting.invalid("a size of at least '1 mb', such as '256 mb'"), Ok)
}
