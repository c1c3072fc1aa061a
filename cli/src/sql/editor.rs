//! Reading lines from a terminal, with editing and a history that outlasts the session.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};
use tokio::signal::unix::{SignalKind, signal};

use crate::output::note;

const HISTORY_ENTRIES: usize = 1_000;

pub enum Typed {
    /// Several, if they were pasted.
    Line(String),
    Interrupt,
    End,
}

pub struct Editor {
    terminal: DefaultEditor,
    /// `None` if the history cannot be kept. Only its owner may read it, for a table's options can hold a password.
    history: Option<PathBuf>,
}

impl Editor {
    /// From here on Ctrl-C does not end the process.
    pub fn open() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        runtime.block_on(async { signal(SignalKind::interrupt()).map(drop) })?;
        // Prompts go to the terminal itself, as the rows on stdout may be redirected.
        let config = Config::builder().max_history_size(HISTORY_ENTRIES)?.behavior(Behavior::PreferTerm).build();
        let mut terminal = DefaultEditor::with_config(config).context("cannot use the terminal")?;
        let history = load_history(&mut terminal).inspect_err(not_saved).ok();
        Ok(Self { terminal, history })
    }

    pub fn read(&mut self, prompt: &str) -> Result<Typed> {
        match self.terminal.readline(prompt) {
            Ok(line) => Ok(Typed::Line(line)),
            Err(ReadlineError::Interrupted) => Ok(Typed::Interrupt),
            Err(ReadlineError::Eof) => Ok(Typed::End),
            Err(error) => Err(error).context("cannot read the terminal"),
        }
    }

    /// Keeps the lines of a statement as one entry.
    pub fn remember(&mut self, lines: &[String]) {
        let added = self.terminal.add_history_entry(lines.join("\n").trim());
        if let Some(path) = &self.history
            && let Err(error) = added.and_then(|_| self.terminal.append_history(path))
        {
            not_saved(&anyhow::Error::new(error).context(path.display().to_string()));
            self.history = None;
        }
    }
}

fn not_saved(error: &anyhow::Error) {
    note(format_args!("notice: the history will not be saved: {error:#}"));
}

fn load_history(terminal: &mut DefaultEditor) -> Result<PathBuf> {
    let given = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let state = given("XDG_STATE_HOME").or_else(|| Some(given("HOME")?.join(".local/state")));
    let folder = state.context("HOME is not set")?.join("skidway");
    fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
    let path = folder.join("sql_history");
    if path.exists() {
        terminal.load_history(&path).with_context(|| path.display().to_string())?;
    }
    Ok(path)
}
