//! The file of profiles. It is TOML with a table for each profile, so that settings can be added.
//!
//! An edit keeps comments and whatever a later version wrote. A profile with a setting that this version does not know
//! is refused when it is used: passing over the setting could mean connecting in a way that its author did not intend.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail};
use skidway_config::Address;
use toml_edit::{Array, DocumentMut, Item, Table, value};

use crate::{options, output};

const VERSION: i64 = 1;
const SERVERS: &str = "bootstrap-servers";
const COMMAND_CONFIG: &str = "command-config";
const DESCRIPTION: &str = "description";

pub struct Profile {
    pub bootstrap_servers: Vec<Address>,
    /// Secrets stay in that file, and out of this one.
    pub command_config: Option<PathBuf>,
    pub description: Option<String>,
}

pub struct Profiles {
    /// `None` for a user without a home.
    path: Option<PathBuf>,
    document: DocumentMut,
}

impl Profiles {
    /// A file that is not there holds no profile.
    pub fn load() -> Result<Self> {
        let configured = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let directory = configured.or_else(|| Some(env::home_dir()?.join(".config")));
        let Some(path) = directory.map(|directory| directory.join("skidway/profiles.toml")) else {
            return Ok(Self { path: None, document: DocumentMut::new() });
        };
        let read = || {
            let document: DocumentMut = match fs::read_to_string(&path) {
                Err(error) if [io::ErrorKind::NotFound, io::ErrorKind::NotADirectory].contains(&error.kind()) => {
                    DocumentMut::new()
                }
                text => text?.parse()?,
            };
            if document.get("version").is_some_and(|version| version.as_integer() != Some(VERSION)) {
                bail!("its version is not {VERSION}, so it is for a later Skidway");
            }
            if document.get("profiles").is_some_and(|profiles| !profiles.is_table_like()) {
                bail!("`profiles` must be a table");
            }
            if document.get("current").is_some_and(|current| !current.is_str()) {
                bail!("`current` must be a profile's name, in quotes");
            }
            Ok(document)
        };
        let document = read().with_context(|| format!("cannot read the profiles in {}", path.display()))?;
        Ok(Self { path: Some(path), document })
    }

    pub fn names(&self) -> Vec<&str> {
        let profiles = self.document.get("profiles").and_then(Item::as_table_like);
        profiles.into_iter().flat_map(|profiles| profiles.iter()).map(|(name, _)| name).collect()
    }

    pub fn current(&self) -> Option<&str> {
        self.document.get("current")?.as_str()
    }

    pub fn require(&self, name: &str) -> Result<&Item> {
        let found = self.document.get("profiles").and_then(|profiles| profiles.get(name));
        found.with_context(|| output::missing("profile", name, self.names(), "skidway profile list"))
    }

    pub fn get(&self, name: &str) -> Result<Profile> {
        let place = || self.path.as_ref().map(|path| format!(" in {}", path.display())).unwrap_or_default();
        read_profile(self.require(name)?).with_context(|| format!("cannot use the profile {name:?}{}", place()))
    }

    /// Creates the profile if it is new. No `servers` and no `description` leave those as they are.
    pub fn set(&mut self, name: &str, servers: &[Address], description: Option<&str>) {
        let mut heading = Table::new();
        heading.set_implicit(true);
        let profiles = self.document.entry("profiles").or_insert(Item::Table(heading));
        let profile = &mut profiles[name];
        if !profile.is_table_like() {
            *profile = toml_edit::table();
        }
        if !servers.is_empty() {
            profile[SERVERS] = value(servers.iter().map(Address::to_string).collect::<Array>());
        }
        if let Some(description) = description {
            profile[DESCRIPTION] = value(description);
        }
    }

    /// Of a profile that exists. An empty path removes the setting.
    pub fn set_command_config(&mut self, name: &str, path: &str) {
        self.document["profiles"][name][COMMAND_CONFIG] = if path.is_empty() { Item::None } else { value(path) };
    }

    pub fn remove(&mut self, name: &str) {
        if let Some(profiles) = self.document.get_mut("profiles").and_then(Item::as_table_like_mut) {
            profiles.remove(name);
        }
        if self.current() == Some(name) {
            self.choose(None);
        }
    }

    pub fn choose(&mut self, name: Option<&str>) {
        match name {
            Some(name) => self.document["current"] = value(name),
            None => drop(self.document.remove("current")),
        }
    }

    /// Replaces the file in one step, with one that only its owner can read.
    pub fn save(mut self) -> Result<()> {
        let path = self.path.context("there is no home directory to keep profiles in; set XDG_CONFIG_HOME")?;
        self.document.entry("version").or_insert(value(VERSION));
        let write = || -> Result<()> {
            // The file may be a link into a repository of dotfiles.
            let path = fs::canonicalize(&path).unwrap_or_else(|_| path.clone());
            let directory = path.parent().context("it has no directory")?;
            fs::create_dir_all(directory)?;
            let mut file = tempfile::NamedTempFile::new_in(directory)?;
            file.write_all(self.document.to_string().as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

fn read_profile(item: &Item) -> Result<Profile> {
    let table = item.as_table_like().context("it must be a table")?;
    if let Some((key, _)) = table.iter().find(|(key, _)| ![SERVERS, COMMAND_CONFIG, DESCRIPTION].contains(key)) {
        bail!(
            "it sets `{key}`, and this version of Skidway knows only `{SERVERS}`, `{COMMAND_CONFIG}` and `{DESCRIPTION}`"
        );
    }
    let expected = || format!("`{SERVERS}` must be a list such as [\"localhost:9092\"]");
    let servers = table.get(SERVERS).and_then(Item::as_array).filter(|list| !list.is_empty()).with_context(expected)?;
    let address = |server: &toml_edit::Value| {
        options::address(server.as_str().with_context(expected)?).map_err(|cause| anyhow!(cause))
    };
    let path = |item: &Item| item.as_str().map(PathBuf::from).filter(|path| path.is_absolute());
    let path = |item| path(item).with_context(|| format!("`{COMMAND_CONFIG}` must be an absolute path, in quotes"));
    Ok(Profile {
        command_config: table.get(COMMAND_CONFIG).map(path).transpose()?,
        bootstrap_servers: servers.iter().map(address).collect::<Result<_>>()?,
        description: table.get(DESCRIPTION).and_then(Item::as_str).map(str::to_owned),
    })
}
