//! Reading lines from a terminal, with editing and a history that outlasts the session.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::{env, fmt};

use anyhow::{Context, Result};
use dialoguer::theme::Theme;
use dialoguer::{History, Input};
use tokio::signal::unix::{SignalKind, signal};

use crate::output::note;

const HISTORY_ENTRIES: usize = 1_000;

pub enum Typed {
    Line(String),
    Interrupt,
    End,
}

pub struct Editor {
    /// The oldest first.
    entries: Vec<String>,
    /// `None` if the history cannot be kept.
    file: Option<File>,
}

impl Editor {
    /// From here on Ctrl-C does not end the process.
    pub fn open() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        runtime.block_on(async { signal(SignalKind::interrupt()).map(drop) })?;
        let opened = history_path().context("HOME is not set").and_then(open_history);
        let opened = opened.inspect_err(|error| note(format_args!("notice: the history will not be saved: {error:#}")));
        let (entries, file) = opened.map_or((Vec::new(), None), |(entries, file)| (entries, Some(file)));
        Ok(Self { entries, file })
    }

    pub fn read(&mut self, prompt: &str) -> Result<Typed> {
        let input = Input::<String>::with_theme(&Bare).with_prompt(prompt).allow_empty(true).history_with(self);
        match input.interact_text().map_err(io::Error::from) {
            Ok(line) => Ok(Typed::Line(line)),
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                note("^C");
                Ok(Typed::Interrupt)
            }
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(Typed::End),
            Err(error) => Err(error).context("cannot read the terminal"),
        }
    }

    /// Keeps the lines of a statement as one entry, unless a comment would then hide the later ones.
    pub fn remember(&mut self, lines: &[String]) {
        let joined = [lines.iter().map(|line| line.trim()).collect::<Vec<_>>().join(" ")];
        for entry in if joined[0].contains("--") { lines } else { &joined } {
            if !entry.trim().is_empty() && self.entries.last() != Some(entry) {
                self.entries.push(entry.clone());
                self.file.take_if(|file| file.write_all(format!("{entry}\n").as_bytes()).is_err());
            }
        }
    }
}

fn history_path() -> Option<PathBuf> {
    let given = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    Some(given("XDG_STATE_HOME").or_else(|| Some(given("HOME")?.join(".local/state")))?.join("skidway/sql_history"))
}

/// Only its owner may read it, for a table's options can hold a password.
fn open_history(path: PathBuf) -> Result<(Vec<String>, File)> {
    let open = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(&path)?;
        let mut entries: Vec<String> = io::read_to_string(&file)?.lines().map(str::to_owned).collect();
        if entries.len() > 2 * HISTORY_ENTRIES {
            entries.drain(..entries.len() - HISTORY_ENTRIES);
            file.set_len(0)?;
            file.write_all((entries.join("\n") + "\n").as_bytes())?;
        }
        io::Result::Ok((entries, file))
    };
    open().with_context(|| path.display().to_string())
}

impl History<String> for Editor {
    fn read(&self, age: usize) -> Option<String> {
        self.entries.iter().rev().nth(age).cloned()
    }

    /// Lines are kept only as whole statements, by [`Editor::remember`].
    fn write(&mut self, _: &String) {}
}

/// A prompt with no colon after it.
struct Bare;

impl Theme for Bare {
    fn format_input_prompt(&self, f: &mut dyn fmt::Write, prompt: &str, _: Option<&str>) -> fmt::Result {
        write!(f, "{prompt} ")
    }

    fn format_input_prompt_selection(&self, f: &mut dyn fmt::Write, prompt: &str, line: &str) -> fmt::Result {
        write!(f, "{prompt} {line}")
    }
}
