//! Gathers a node's settings from a file, variables and flags, and remembers where each came from.
//!
//! A later source wins, so the caller gives the file first and the flags last.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::node::canonical;
use crate::node::security::split_override;
use crate::secret::is_secret;
use crate::{Address, LoadError, NodeSettings, Origin, SettingError, passed_over, properties};

const VARIABLE_PREFIX: &str = "SKIDWAY_";
/// Read by the command line itself.
const OTHER_VARIABLES: [&str; 5] =
    ["SKIDWAY_BOOTSTRAP_SERVER", "SKIDWAY_COMMAND_CONFIG", "SKIDWAY_CONFIG", "SKIDWAY_LOG", "SKIDWAY_PROFILE"];
/// An unknown variable this close to a setting is a misspelling. Others may belong to something else: Kubernetes
/// defines `SKIDWAY_SERVICE_HOST` for a service called skidway.
const MISSPELLING_DISTANCE: usize = 2;
const DEFAULT_BUILDER: &str = "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";

/// The flags of `skidway serve` that stand for a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    DataDir,
    Listen,
    Http,
    NodeId,
    Peers,
    PeerListen,
}

impl Flag {
    pub(crate) const ALL: [Self; 6] =
        [Self::DataDir, Self::Listen, Self::Http, Self::NodeId, Self::Peers, Self::PeerListen];

    /// The flag, its variable and its setting.
    pub(crate) fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::DataDir => ("--data-dir", "SKIDWAY_DATA_DIR", "log.dirs"),
            Self::Listen => ("--listen", "SKIDWAY_LISTEN", "listeners"),
            Self::Http => ("--http", "SKIDWAY_HTTP", "http.listen"),
            Self::NodeId => ("--node-id", "SKIDWAY_NODE_ID", "node.id"),
            Self::Peers => ("--peers", "SKIDWAY_PEERS", "controller.quorum.voters"),
            Self::PeerListen => ("--peer-listen", "SKIDWAY_PEER_LISTEN", "peer.listen"),
        }
    }
}

#[derive(Debug)]
pub struct Loaded {
    pub settings: NodeSettings,
    /// To be logged once. They never hold a passed-over setting's value, which may be a password.
    pub warnings: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Loader {
    settings: NodeSettings,
    origins: BTreeMap<String, Origin>,
    passed_over: BTreeMap<String, String>,
    foreign_variables: BTreeSet<String>,
}

impl Loader {
    pub fn file(&mut self, path: &Path) -> Result<(), LoadError> {
        let bytes = std::fs::read(path).map_err(|cause| LoadError::Read { path: path.to_owned(), cause })?;
        let origin = |line| Origin::File { path: path.to_owned(), line };
        let parsed = properties::parse(&bytes);
        let parsed = parsed.map_err(|(line, cause)| LoadError::Syntax { origin: origin(line), cause })?;
        // Kafka reads `log.dir` only where `log.dirs` is absent.
        let has_dirs = parsed.iter().any(|property| property.name == "log.dirs");
        let mut previous = "";
        for property in parsed.iter().filter(|property| !(has_dirs && property.name == "log.dir")) {
            match self.set(&property.name, &property.value, origin(property.line)) {
                // The name may be the secret's next line, so it is not repeated.
                Err(LoadError::Setting { origin, cause: SettingError::Unknown { .. } }) if is_secret(previous) => {
                    let cause =
                        format!("unknown setting; if it continues {previous}, end the line above with a backslash");
                    return Err(LoadError::Syntax { origin, cause });
                }
                outcome => outcome?,
            }
            previous = &property.name;
        }
        Ok(())
    }

    /// Takes the `SKIDWAY_*` ones: `SKIDWAY_NUM_PARTITIONS` is `num.partitions`.
    pub fn variables(&mut self, variables: impl IntoIterator<Item = (String, String)>) -> Result<(), LoadError> {
        let flag_of = |variable: &str| Flag::ALL.into_iter().find(|flag| flag.names().1 == variable);
        let mut variables: Vec<_> = variables.into_iter().collect();
        variables.sort_by_cached_key(|(variable, _)| (flag_of(variable).is_some(), variable.clone()));
        for (variable, value) in variables {
            let Some(suffix) = variable.strip_prefix(VARIABLE_PREFIX) else { continue };
            let name = suffix.to_ascii_lowercase().replace('_', ".");
            let near = |known| strsim::osa_distance(known, &name) <= MISSPELLING_DISTANCE;
            if OTHER_VARIABLES.contains(&variable.as_str()) {
                continue;
            } else if let Some(flag) = flag_of(&variable) {
                self.set_flag(flag, &value, Origin::Variable(variable))?;
            } else if canonical(&name).is_some() || passed_over::contains(&name) || NodeSettings::names().any(near) {
                self.set(&name, &value, Origin::Variable(variable))?;
            } else {
                self.foreign_variables.insert(variable);
            }
        }
        Ok(())
    }

    /// One `--set KEY=VALUE`, split at the first `=`.
    pub fn assignment(&mut self, text: &str) -> Result<(), LoadError> {
        let origin = Origin::Flag("--set");
        match text.split_once('=') {
            Some((name, value)) => self.set(name.trim(), value, origin),
            None => Err(LoadError::Syntax { origin, cause: format!("{text:?} is not KEY=VALUE") }),
        }
    }

    pub fn flag(&mut self, flag: Flag, value: &str) -> Result<(), LoadError> {
        self.set_flag(flag, value, Origin::Flag(flag.names().0))
    }

    fn set_flag(&mut self, flag: Flag, value: &str, origin: Origin) -> Result<(), LoadError> {
        match flag {
            Flag::Listen => {
                self.settings
                    .listen_on(value.parse().map_err(|cause| LoadError::Syntax { origin: origin.clone(), cause })?);
                self.origins.entry("listeners".to_owned()).or_insert(origin);
                Ok(())
            }
            Flag::DataDir if value.contains(',') => {
                Err(LoadError::Syntax { origin, cause: "the directory's path must not hold a comma".to_owned() })
            }
            _ => self.set(flag.names().2, value, origin),
        }
    }

    fn set(&mut self, name: &str, value: &str, origin: Origin) -> Result<(), LoadError> {
        let main_name = canonical(name);
        let outcome = if main_name.is_some() || split_override(name).is_some() || !passed_over::contains(name) {
            self.settings.set(name, value)
        } else if name.ends_with("principal.builder.class") && !["", DEFAULT_BUILDER].contains(&value.trim()) {
            let cause = "Java classes cannot run here; ssl.principal.mapping.rules names a certificate's principal";
            Err(SettingError::invalid(name, value, cause.to_owned()))
        } else if passed_over::PROTECTIONS.contains(&name) && !value.trim().is_empty() {
            let cause = "Java classes cannot run here; remove the setting to start without this protection";
            Err(SettingError::invalid(name, value, cause.to_owned()))
        } else {
            self.passed_over.insert(name.to_owned(), value.to_owned());
            Ok(())
        };
        self.origins.insert(main_name.unwrap_or(name).to_owned(), origin.clone());
        outcome.map_err(|cause| LoadError::Setting { origin, cause })
    }

    pub fn finish(mut self) -> Result<Loaded, LoadError> {
        if let Err(cause) = self.settings.check().and_then(|()| self.check_bootstrap_servers()) {
            let origin = match &cause {
                SettingError::Conflict { name, .. } => {
                    let mut names = NodeSettings::names_behind(name).into_iter().chain([*name]);
                    names.find_map(|name| self.origins.remove(name))
                }
                _ => None,
            };
            return Err(LoadError::Setting { origin: origin.unwrap_or(Origin::Default), cause });
        }
        let mut warnings = Vec::new();
        if !self.passed_over.is_empty() {
            let names = self.passed_over.into_keys().collect::<Vec<_>>().join(", ");
            warnings.push(format!("passed over settings that only Kafka's JVM broker uses: {}", names.escape_debug()));
        }
        if self.settings.log_dirs.split(',').filter(|dir| !dir.trim().is_empty()).count() > 1 {
            warnings.push(format!("log.dirs lists several directories; only {:?} is used", self.settings.data_dir()));
        }
        if let names @ [_, ..] = &self.settings.stray_overrides()[..] {
            warnings.push(format!("passed over settings for no listener here: {}", names.join(", ").escape_debug()));
        }
        if !self.foreign_variables.is_empty() {
            let names = Vec::from_iter(self.foreign_variables).join(", ");
            warnings.push(format!("passed over variables that name no setting: {}", names.escape_debug()));
        }
        Ok(Loaded { settings: self.settings, warnings })
    }

    /// Kafka can find its voters' ids by asking these servers. Passing over a list of other nodes would make each of
    /// them a cluster of its own.
    fn check_bootstrap_servers(&self) -> Result<(), SettingError> {
        let Some(servers) = self.passed_over.get(BOOTSTRAP_SERVERS) else { return Ok(()) };
        let own_port = self.settings.peer_bind().map(|address| address.port);
        let is_this_node = servers.trim().parse::<Address>().is_ok_and(|address| Some(address.port) == own_port);
        if is_this_node || servers.trim().is_empty() || !self.settings.controller_quorum_voters.is_empty() {
            return Ok(());
        }
        let cause = "it names other nodes; list them with their ids in controller.quorum.voters".to_owned();
        Err(SettingError::Conflict { name: BOOTSTRAP_SERVERS, cause })
    }
}
