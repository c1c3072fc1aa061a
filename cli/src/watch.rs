//! `--watch`: a report that is shown again and again.

use std::io::{self, IsTerminal, Write};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use terminal_size::{Height, Width, terminal_size_of};

use crate::output::{self, Format, PipeWatch, write_failure};
use crate::units;

/// To the top left corner, and erase from there on.
const CLEAR: &str = "\x1b[H\x1b[J";

#[derive(clap::Args, Clone, Copy)]
pub struct Watch {
    /// Keep the report up to date until Ctrl-C. As JSON, each report is one line
    #[arg(long)]
    pub watch: bool,
    /// The pause between reports
    #[arg(long, requires = "watch", value_name = "DURATION", default_value = "2s", value_parser = interval)]
    interval: Duration,
}

fn interval(text: &str) -> Result<Duration, String> {
    units::duration(text).and_then(|pause| if pause.is_zero() { Err("it must not be 0".to_owned()) } else { Ok(pause) })
}

impl Watch {
    /// Prints what `read` gives, once or for ever.
    ///
    /// A failure of the first reading ends the command, as it is most likely a misspelt name. Later ones are shown and
    /// outlived, so `read` should connect anew each time.
    pub fn show<T: Serialize>(
        self,
        format: Format,
        mut read: impl FnMut() -> Result<T>,
        text: impl Fn(&T) -> String,
    ) -> Result<()> {
        let first = read()?;
        if !self.watch {
            return format.print(&first, text);
        }
        let (mut reading, pipe) = (Ok(first), PipeWatch::start());
        let redraws = format == Format::Text && io::stdout().is_terminal();
        loop {
            let heading = format!("At {:.0}, every {:?}", jiff::Timestamp::now(), self.interval);
            let frame = match (reading, format) {
                (Ok(value), Format::Json) => serde_json::to_string(&value)? + "\n",
                (Ok(value), Format::Text) if redraws => fit(&format!("{heading}\n\n{}", text(&value))),
                (Ok(value), Format::Text) => format!("{heading}\n{}\n\n", text(&value).trim_end()),
                (Err(error), _) if redraws => {
                    fit(&format!("{heading}\n\n{}", output::printable_lines(&format!("error: {error:#}"))))
                }
                (Err(error), _) => {
                    output::note(format_args!("error: {error:#}"));
                    String::new()
                }
            };
            io::stdout().write_all(frame.as_bytes()).and_then(|()| io::stdout().flush()).map_err(write_failure)?;
            thread::sleep(self.interval);
            pipe.check()?;
            reading = read();
        }
    }
}

/// One screen of `text`, from its top: what scrolled away would never be seen.
fn fit(text: &str) -> String {
    let (Width(columns), Height(rows)) = terminal_size_of(io::stdout()).unwrap_or((Width(u16::MAX), Height(u16::MAX)));
    let (mut screen, mut room) = (CLEAR.to_owned(), usize::from(rows).saturating_sub(2));
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        let Some(left) = room.checked_sub(line.chars().count().div_ceil(columns.into()).max(1)) else {
            return screen + &format!("... and {}\n", output::count(lines.count() + 1, "more line"));
        };
        room = left;
        screen.extend([line, "\n"]);
    }
    screen
}
