//! `skidway sql`: Flink SQL statement by statement, from a terminal, a file or a pipe.

mod editor;
mod rows;
mod session;
mod statement;

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result};

use self::editor::{Editor, Typed};
use self::rows::Interrupt;
use self::session::{Next, Session};
use self::statement::Splitter;
use crate::options::ClientOptions;
use crate::output::{ClosedPipe, note};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  skidway sql --init tables.sql\n  skidway sql query.sql --format json")]
pub struct Args {
    /// Run these statements and exit, stopping at the first error
    #[arg(value_name = "FILE.sql")]
    file: Option<PathBuf>,
    /// Run these statements first, such as to declare tables
    #[arg(short, long, value_name = "FILE.sql")]
    init: Option<PathBuf>,
    #[command(flatten)]
    options: ClientOptions,
}

pub fn run(Args { file, init, options }: Args) -> Result<()> {
    let is_interactive = file.is_none() && io::stdin().is_terminal() && io::stderr().is_terminal();
    let mut session = Session::new(options, if is_interactive { Interrupt::Query } else { Interrupt::Process });
    for path in init.iter().chain(&file) {
        let input = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        if run_script(&mut session, BufReader::new(input)).with_context(|| path.display().to_string())? == Next::Quit {
            return Ok(());
        }
    }
    match file {
        Some(_) => Ok(()),
        None if is_interactive => converse(&mut session),
        None => run_script(&mut session, io::stdin().lock()).map(drop),
    }
}

fn run_script(session: &mut Session, input: impl BufRead) -> Result<Next> {
    let mut splitter = Splitter::default();
    for line in input.lines() {
        let line = line.context("cannot read the statements")?;
        splitter.push(&format!("{}\n", line.trim_start_matches('\u{feff}')));
        if line.contains(';') && run_complete(session, &mut splitter)? == Next::Quit {
            return Ok(Next::Quit);
        }
    }
    splitter.finish().map_or(Ok(Next::Continue), |last| session.execute(last))
}

fn run_complete(session: &mut Session, splitter: &mut Splitter) -> Result<Next> {
    while let Some(statement) = splitter.next_complete() {
        if session.execute(statement)? == Next::Quit {
            return Ok(Next::Quit);
        }
    }
    Ok(Next::Continue)
}

/// An error or Ctrl-C drops what has been typed, and the session goes on.
fn converse(session: &mut Session) -> Result<()> {
    note("End each statement with a semicolon. HELP; lists them, and QUIT; or Ctrl-D leaves.");
    let mut editor = Editor::open()?;
    let (mut splitter, mut lines) = (Splitter::default(), Vec::new());
    loop {
        let outcome = match editor.read(if lines.is_empty() { "sql> " } else { "...> " })? {
            Typed::Line(line) => {
                splitter.push(&format!("{line}\n"));
                lines.push(line);
                run_complete(session, &mut splitter)
            }
            Typed::Interrupt => {
                splitter = Splitter::default();
                Ok(Next::Continue)
            }
            Typed::End => Ok(Next::Quit),
        };
        match outcome {
            Ok(Next::Quit) => return Ok(()),
            Ok(Next::Continue) if splitter.is_within_statement() => continue,
            Ok(Next::Continue) => {}
            Err(error) if error.is::<ClosedPipe>() => return Err(error),
            Err(error) => note(format_args!("error: {error:#}")),
        }
        editor.remember(&std::mem::take(&mut lines));
        splitter = Splitter::default();
    }
}
