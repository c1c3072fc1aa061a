//! Reading and changing a node's settings by name.

use super::NodeSettings;
use super::security::split_override;
use crate::secret::{HIDDEN, is_secret};
use crate::value::Value;
use crate::{Secret, Setting, SettingError, TopicSettings, passed_over};

const ALIASES: [(&str, &str); 2] = [("broker.id", "node.id"), ("log.dir", "log.dirs")];
const THROTTLE_RATES: [&str; 2] = ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;

/// The main name of the setting that `name` stands for, if there is one.
pub(crate) fn canonical(name: &str) -> Option<&'static str> {
    let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, main)| main);
    NodeSettings::names().find(|known| *known == name)
}

/// The topic setting whose default `name` gives.
fn topic_name(name: &str) -> Option<&'static str> {
    TopicSettings::NAMES.iter().find(|(_, node_name)| *node_name == Some(name)).map(|(topic_name, _)| *topic_name)
}

impl NodeSettings {
    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        let topic_defaults = TopicSettings::NAMES.iter().filter_map(|(_, node_name)| *node_name);
        Self::NAMES.iter().map(|(name, _)| *name).chain(topic_defaults)
    }

    /// Changes one setting. Rules that span several are left to [`Self::check`].
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), SettingError> {
        if let Some((scope, row)) = split_override(name) {
            let outcome = Self::default().set_row(row, value).expect("an override names a row");
            outcome.map_err(|cause| SettingError::invalid(name, value, cause))?;
            self.overrides.insert((scope, row), Secret::new(value.trim()));
            return Ok(());
        }
        let Some(main_name) = canonical(name) else {
            let aliases = ALIASES.iter().map(|(alias, _)| *alias);
            return Err(SettingError::unknown(name, Self::names().chain(aliases).chain(passed_over::names())));
        };
        let outcome = match topic_name(main_name) {
            Some(topic_name) => self.topic_defaults.set(topic_name, value).map_err(|error| match error {
                SettingError::Invalid { cause, .. } => cause,
                other => other.to_string(),
            }),
            None => self.set_row(main_name, value).expect("a name is a topic default or a row"),
        };
        outcome.map_err(|cause| SettingError::invalid(name, value, cause))?;
        self.given.insert(main_name, if is_secret(main_name) { HIDDEN } else { value.trim() }.to_owned());
        self.apply_coarse_unit(main_name);
        Ok(())
    }

    /// As in Kafka, milliseconds win over minutes and minutes over hours, in whatever order they are given.
    fn apply_coarse_unit(&mut self, changed: &str) {
        let unset = |name| !self.given.contains_key(name);
        let defaults = &mut self.topic_defaults;
        match changed {
            "log.retention.hours" | "log.retention.minutes" if unset("log.retention.ms") => {
                let from_minutes = self.log_retention_minutes.map(|minutes| i64::from(minutes) * MINUTE_MS);
                defaults.retention_ms = from_minutes.unwrap_or(i64::from(self.log_retention_hours) * HOUR_MS).max(-1);
            }
            "log.roll.hours" if unset("log.roll.ms") => defaults.segment_ms = i64::from(self.log_roll_hours) * HOUR_MS,
            "log.roll.jitter.hours" if unset("log.roll.jitter.ms") => {
                defaults.segment_jitter_ms = i64::from(self.log_roll_jitter_hours) * HOUR_MS;
            }
            _ => {}
        }
    }

    /// Whether a running node takes up a change of this setting: the topic defaults and the throttle rates.
    pub fn is_live(name: &str) -> bool {
        THROTTLE_RATES.contains(&name) || topic_name(name).is_some()
    }

    /// The node settings that can give a topic setting its default, the strongest first: DescribeConfigs' synonyms.
    pub fn names_behind(topic_setting: &str) -> Vec<&'static str> {
        let main = TopicSettings::NAMES.iter().find(|(name, _)| *name == topic_setting).and_then(|(_, node)| *node);
        let coarser: &[&str] = match topic_setting {
            "retention.ms" => &["log.retention.minutes", "log.retention.hours"],
            "segment.ms" => &["log.roll.hours"],
            "segment.jitter.ms" => &["log.roll.jitter.hours"],
            _ => &[],
        };
        main.into_iter().chain(coarser.iter().copied()).collect()
    }

    /// Every node setting: the table's rows in order, then the topic defaults.
    pub fn list(&self) -> Vec<Setting> {
        let own = self.rows().into_iter().map(|setting| Setting { live: Self::is_live(setting.name), ..setting });
        let topic_defaults = self.topic_defaults.meaningful().into_iter();
        let renamed = |setting: Setting| Some(Setting { name: setting.node_name?, node_name: None, ..setting });
        own.chain(topic_defaults.filter_map(renamed)).collect()
    }

    /// Checks the rules that span several settings.
    pub fn check(&self) -> Result<(), SettingError> {
        self.check_addresses()?;
        self.check_security()?;
        self.topic_defaults.check()?;
        if Vec::<String>::parse(&self.log_dirs).unwrap_or_default().is_empty() {
            return Err(SettingError::Conflict { name: "log.dirs", cause: "it must name a directory".to_owned() });
        }
        let ordered = [
            (
                ("broker.heartbeat.interval.ms", self.broker_heartbeat_interval_ms),
                ("broker.session.timeout.ms", self.broker_session_timeout_ms),
            ),
            (
                ("replica.fetch.wait.max.ms", self.replica_fetch_wait_max_ms),
                ("replica.lag.time.max.ms", self.replica_lag_time_max_ms),
            ),
            (
                ("group.min.session.timeout.ms", self.group_min_session_timeout_ms),
                ("group.max.session.timeout.ms", self.group_max_session_timeout_ms),
            ),
        ];
        for ((lesser, low), (greater, high)) in ordered {
            if low > high {
                // The one that the user wrote is the one with a line to point at.
                return Err(if self.given.contains_key(lesser) {
                    SettingError::Conflict { name: lesser, cause: format!("{low} exceeds {greater}, which is {high}") }
                } else {
                    SettingError::Conflict { name: greater, cause: format!("{high} is below {lesser}, which is {low}") }
                });
            }
        }
        Ok(())
    }
}
