//! `skidway job`. Each order returns once the job has carried it out.

mod api;
mod https;
mod new;
mod program;
mod savepoint;
mod show;
mod update;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
pub use api::Api;
use program::JobFile;
pub use program::load_module;
use skidway_node::{JobState, JobView, Pending, Restoration, Submission, Submitted};

use crate::caution::Caution;
use crate::options::ClientOptions;
use crate::output::{Format, note};
use crate::watch::Watch;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    options: ClientOptions,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Write a Rust crate with a job to start from; needs no cluster
    #[command(after_help = "Example:\n  skidway job new click-counter")]
    New {
        /// The directory to create, whose name the crate gets
        #[arg(value_name = "NAME")]
        directory: PathBuf,
    },
    /// Check a Flink SQL file or a WebAssembly module, and run it on the cluster
    Submit(SubmitArgs),
    /// Check a job's file and print its logical and physical graphs; needs no cluster
    #[command(after_help = "Example:\n  skidway job explain examples/page-views.sql")]
    Explain {
        /// Flink SQL, or a WebAssembly module
        #[arg(value_name = "FILE")]
        file: PathBuf,
    },
    /// List jobs
    #[command(after_help = "Example:\n  skidway job list --watch")]
    List(Watch),
    /// Show a job's state and counters
    #[command(after_help = "Example:\n  skidway job describe page-views --format json")]
    Describe {
        /// The job
        name: String,
        #[command(flatten)]
        watch: Watch,
    },
    /// Say why a job has no output, or less than expected
    #[command(after_help = "Example:\n  skidway job why page-views")]
    Why {
        /// The job
        name: String,
        #[command(flatten)]
        watch: Watch,
    },
    /// Commit what a job has done and stop it, keeping its state
    #[command(after_help = "Examples:\n  skidway job stop page-views\n  skidway job stop page-views --drain")]
    Stop {
        /// The job
        name: String,
        /// First read what has been written so far and fire all open windows; the job is then finished for good
        #[arg(long)]
        drain: bool,
        #[command(flatten)]
        caution: Caution,
    },
    /// Run a stopped or failed job again from its last commit
    #[command(after_help = "Examples:\n  skidway job resume page-views\n  skidway job resume page-views --skip-record")]
    Resume {
        /// The job
        name: String,
        /// Go on from what is there, if input was deleted before the job read it
        #[arg(long)]
        skip_lost: bool,
        /// Pass over the one record on which the job failed
        #[arg(long)]
        skip_record: bool,
        #[command(flatten)]
        caution: Caution,
    },
    /// Change how many tasks run each operator, keeping the job's state
    #[command(after_help = "Example:\n  skidway job rescale page-views --parallelism 8")]
    Rescale {
        /// The job
        name: String,
        /// From 1 to the job's key groups
        #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
        parallelism: u16,
    },
    /// Give a job edited SQL or a new module, keeping the state that still fits
    Update(update::Args),
    /// Write a job's state and positions to a file, while it runs
    #[command(after_help = "Example:\n  skidway job savepoint page-views page-views.savepoint")]
    Savepoint {
        /// The job
        name: String,
        /// The file to write, or to replace
        file: PathBuf,
    },
    /// Delete a job and its state, keeping its output
    #[command(after_help = "Example:\n  skidway job delete page-views --dry-run")]
    Delete {
        /// The job
        name: String,
        #[command(flatten)]
        caution: Caution,
    },
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  skidway job submit examples/page-views.sql --parallelism 4")]
struct SubmitArgs {
    /// Flink SQL, or a WebAssembly module
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// The job's name [default: pipeline.name, or else the file's]
    #[arg(long)]
    name: Option<String>,
    /// How many tasks run each operator [default: parallelism.default, or else 1]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    parallelism: Option<u16>,
    /// Return only when the job has finished, or failed
    #[arg(long)]
    wait: bool,
    /// Start with the state and the positions in a file that `job savepoint` wrote
    #[arg(long, value_name = "FILE")]
    from_savepoint: Option<PathBuf>,
    /// Leave out the savepoint's state that the SQL has no place for
    #[arg(long, requires = "from_savepoint")]
    drop_state: bool,
    /// Go on from what is there, if a topic lacks one of the savepoint's positions
    #[arg(long, requires = "from_savepoint")]
    skip_lost: bool,
}

pub fn run(Args { verb, options }: Args) -> Result<()> {
    let connect = || Api::new(options.connect()?, options.timeout);
    let format = options.format;
    match verb {
        Verb::Submit(args) => {
            let file = JobFile::read(&args.file)?;
            submit(&mut connect()?, &file, &args, format)
        }
        Verb::New { directory } => new::run(&directory, format),
        Verb::Explain { file } => {
            let graphs =
                JobFile::read(&file)?.explain().with_context(|| format!("cannot compile {}", file.display()))?;
            format.print(&serde_json::json!({ "graphs": graphs }), |_| graphs.trim_end().to_owned())
        }
        Verb::List(watch) => watch.show(format, || connect()?.list(), |jobs| show::list(jobs)),
        Verb::Describe { name, watch } => watch.show(format, || connect()?.describe(&name), show::describe),
        Verb::Why { name, watch } => watch.show(format, || connect()?.why(&name), ToString::to_string),
        Verb::Stop { name, drain: true, caution } => {
            let mut api = connect()?;
            let effect = format!("fire the open windows of job {name}, and finish it for good");
            if !proceed(&mut api, &name, caution, &options, effect)? {
                return Ok(());
            }
            let job = api.order(&name, "stop?drain=true")?;
            format.print(&await_finish(&mut api, job)?, show::summary)
        }
        Verb::Stop { name, drain: false, caution } => {
            let mut api = connect()?;
            if caution.dry_run && !proceed(&mut api, &name, caution, &options, format!("stop job {name}"))? {
                return Ok(());
            }
            let job = api.order(&name, "stop")?;
            let job = api.watch(job, api.timeout, |job| job.pending.is_none())?.with_context(|| deleted(&name))?;
            if job.pending.is_some() {
                bail!("job {name:?} has not stopped yet, but will{}", show::cause(&job));
            }
            format.print(&job, show::summary)
        }
        Verb::Rescale { name, parallelism } => {
            let mut api = connect()?;
            let job = api.order(&name, &format!("rescale?parallelism={parallelism}"))?;
            format.print(&await_change(&mut api, job)?, show::rescaled)
        }
        Verb::Resume { name, skip_lost, skip_record, caution } => {
            let mut api = connect()?;
            let skipped = [
                (skip_lost, ", without the input that was lost"),
                (skip_record, ", past the record that it failed on"),
            ];
            let skipped: String = skipped.iter().filter(|(is_asked, _)| *is_asked).map(|(_, words)| *words).collect();
            if (caution.dry_run || !skipped.is_empty())
                && !proceed(&mut api, &name, caution, &options, format!("resume job {name}{skipped}"))?
            {
                return Ok(());
            }
            // Sent twice, it could skip the next bad record too.
            let send = if skip_record { Api::order_once } else { Api::order };
            let job = send(&mut api, &name, &format!("resume?skip_lost={skip_lost}&skip_record={skip_record}"))?;
            format.print(&await_start(&mut api, job)?, show::summary)
        }
        Verb::Update(args) => update::run(&mut connect()?, args, &options),
        Verb::Savepoint { name, file } => savepoint::write(&mut connect()?, &name, &file, format),
        Verb::Delete { name, caution } => {
            let mut api = connect()?;
            if !proceed(&mut api, &name, caution, &options, format!("delete job {name} and its state for good"))? {
                return Ok(());
            }
            let job = api.delete(&name)?;
            if let Some(job) = api.watch(job, api.timeout, |_| false)? {
                bail!("job {name:?} has not been deleted yet, but will be{}", show::cause(&job));
            }
            format.print(&serde_json::json!({ "name": name, "deleted": true }), |_| format!("Deleted job {name}."))
        }
    }
}

fn submit(api: &mut Api, file: &JobFile, args: &SubmitArgs, format: Format) -> Result<()> {
    let default_name = args.file.file_stem().map(|stem| stem.to_string_lossy().into_owned());
    let submission =
        &Submission { sql: file.upload(api)?, name: args.name.clone(), default_name, parallelism: args.parallelism };
    let options = Restoration { drop_state: args.drop_state, skip_lost: args.skip_lost };
    let submitted = match &args.from_savepoint {
        Some(path) => api.restore(submission, options, &savepoint::open(path)?),
        None => api.submit(submission),
    };
    let Submitted { job, state, notices } =
        submitted.with_context(|| format!("cannot submit {}", args.file.display()))?;
    state.iter().for_each(|state| note(update::report(state)));
    notices.iter().for_each(|notice| note(format_args!("notice: {notice}")));
    format.print(&if args.wait { await_finish(api, job)? } else { await_start(api, job)? }, show::summary)
}

/// Looks the job up first, so that nobody is asked about a misspelt name. A dry run prints the job as it stands.
fn proceed(api: &mut Api, name: &str, caution: Caution, options: &ClientOptions, effect: String) -> Result<bool> {
    if !caution.speaks() {
        return Ok(true);
    }
    let job = api.describe(name)?;
    if caution.dry_run {
        options.format.print(&job, show::summary)?;
    }
    caution.proceed(options, effect)
}

fn await_finish(api: &mut Api, job: JobView) -> Result<JobView> {
    let name = job.name.clone();
    let has_ended = |job: &JobView| !matches!(job.state, JobState::Running | JobState::Restarting);
    let job = api.watch(job, Duration::MAX, has_ended)?.with_context(|| deleted(&name))?;
    match job.state {
        JobState::Finished => Ok(job),
        JobState::Failed => bail!("job {name:?} failed{}", show::cause(&job)),
        _ => bail!("job {name:?} was stopped before it finished"),
    }
}

/// Succeeds if the job's tasks have run, even if it has failed since: which of those is seen first is chance.
pub fn await_start(api: &mut Api, job: JobView) -> Result<JobView> {
    let name = job.name.clone();
    let job = api.watch(job, api.timeout, |job| job.started || job.state != JobState::Restarting)?;
    let job = job.with_context(|| deleted(&name))?;
    match job.state {
        JobState::Failed if !job.started => bail!("job {name:?} failed{}", show::cause(&job)),
        JobState::Restarting if !job.started => {
            bail!("job {name:?} is not running yet, and keeps trying{}", show::cause(&job))
        }
        _ => Ok(job),
    }
}

/// Waits until a job that is meant to run does so in its new form. Any other takes that form when it is resumed.
fn await_change(api: &mut Api, job: JobView) -> Result<JobView> {
    if job.pending != Some(Pending::Change) {
        return Ok(job);
    }
    let name = job.name.clone();
    let job = api.watch(job, api.timeout, |job| job.pending != Some(Pending::Change))?;
    match job.with_context(|| deleted(&name))? {
        job if job.pending == Some(Pending::Change) => {
            bail!("job {name:?} is changed but is not running again yet, and keeps trying{}", show::cause(&job))
        }
        job if job.state == JobState::Failed && !job.started => {
            bail!("job {name:?} is changed, and has failed{}", show::cause(&job))
        }
        job => Ok(job),
    }
}

fn deleted(name: &str) -> String {
    format!("job {name:?} was deleted meanwhile")
}
