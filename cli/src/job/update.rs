//! `skidway job update`: asks what an edit would do to the job's state, says so, and then makes it.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use skidway_node::{StateReport, Update, Updated};

use super::{Api, JobFile, await_change, show};
use crate::caution::Consent;
use crate::options::ClientOptions;
use crate::output::{Format, note, print, printable};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  skidway job update page-views examples/page-views.sql --dry-run")]
pub(super) struct Args {
    /// The job
    name: String,
    /// Its new SQL or module
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Only say which state would be kept, start empty or be dropped
    #[arg(long)]
    dry_run: bool,
    /// Delete the state that the new SQL has no place for
    #[arg(long)]
    drop_state: bool,
    #[command(flatten)]
    consent: Consent,
}

pub(super) fn run(api: &mut Api, args: Args, options: &ClientOptions) -> Result<()> {
    let (Args { name, file, dry_run, drop_state, consent }, format) = (args, options.format);
    let mut update = Update { sql: JobFile::read(&file)?.upload(api)?, dry_run: true, drop_state, if_revision: None };
    let context = || format!("cannot update job {name:?} to {}", file.display());
    let planned = api.update(&name, &update).with_context(context)?;
    let is_refused = !planned.state.dropped.is_empty() && !drop_state;
    if dry_run || is_refused {
        planned.notices.iter().for_each(|notice| note(format_args!("notice: {notice}")));
        format.print(&planned, |planned| report(&planned.state))?;
        if !dry_run {
            bail!("job {name:?} is unchanged, as the update would drop state; `--drop-state` allows that");
        }
        return Ok(());
    }
    if matches!(format, Format::Text) {
        print(&report(&planned.state))?;
    }
    if !planned.state.dropped.is_empty() {
        let dropped = planned.state.dropped.join("; ");
        consent.confirm(options, format_args!("update job {name}, and delete for good the state of {dropped}"))?;
    }
    (update.dry_run, update.if_revision) = (false, Some(planned.job.revision));
    let Updated { job, notices, .. } = api.update(&name, &update).with_context(context)?;
    notices.iter().for_each(|notice| note(format_args!("notice: {notice}")));
    let updated = Updated { job: await_change(api, job)?, state: planned.state, notices };
    format.print(&updated, |updated| format!("{} It has the new SQL.", show::summary(&updated.job)))
}

pub(super) fn report(StateReport { kept, empty, dropped }: &StateReport) -> String {
    let section = |(heading, labels): (&str, &Vec<String>)| match labels.is_empty() {
        true => format!("{heading}: nothing"),
        false => labels.iter().fold(format!("{heading}:"), |text, label| format!("{text}\n  {}", printable(label))),
    };
    [("Kept", kept), ("Starts empty", empty), ("Dropped", dropped)].map(section).join("\n")
}
