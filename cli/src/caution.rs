//! `--dry-run`, and the question that a command asks before it destroys something.
//!
//! Only a person at a terminal is asked. A script's command goes ahead, and its standard input is left unread.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, bail};

use crate::options::ClientOptions;
use crate::output::{note, printable};

#[derive(clap::Args, Clone, Copy)]
pub struct Caution {
    /// Show what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args, Clone, Copy)]
pub struct Consent {
    /// Do not ask first. Without a terminal nothing is ever asked
    #[arg(short, long, aliases = ["no-confirm", "execute"])]
    yes: bool,
}

impl Caution {
    /// Whether to make the change: not in a dry run. `effect` completes "This will ...", and a refusal is an error.
    pub fn proceed(self, options: &ClientOptions, effect: impl Display) -> Result<bool> {
        if self.dry_run {
            note(format_args!("Dry run: this would {effect}."));
            return Ok(false);
        }
        self.confirm(options, effect).map(|()| true)
    }

    /// Whether anyone will be told the effect, for one that takes requests to work out.
    pub fn speaks(self) -> bool {
        self.dry_run || self.consent.asks()
    }

    /// For a command that reports a dry run in its own way.
    pub fn confirm(self, options: &ClientOptions, effect: impl Display) -> Result<()> {
        self.consent.confirm(options, effect)
    }
}

impl Consent {
    fn asks(self) -> bool {
        !self.yes && io::stdin().is_terminal() && io::stderr().is_terminal()
    }

    pub fn confirm(self, options: &ClientOptions, effect: impl Display) -> Result<()> {
        if !self.asks() {
            return Ok(());
        }
        let warning = printable(&format!("On {}, this will {effect}.", options.target()?));
        let mut answer = String::new();
        let asked = write!(io::stderr(), "{warning}\nGo on? [y/N] ").and_then(|()| io::stdin().read_line(&mut answer));
        asked.context("cannot ask whether to go on; --yes goes on without asking")?;
        if !["y", "yes"].contains(&answer.trim().to_ascii_lowercase().as_str()) {
            bail!("cancelled, and nothing was changed");
        }
        Ok(())
    }
}
