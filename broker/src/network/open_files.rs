//! Shares the process's limit on open files out, so that connections cannot take those that the logs need.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use skidway_config::NodeSettings;

/// Linux's usual ceiling, for a hard limit that names none.
const MAX_OPEN_FILES: u64 = 1 << 20;
/// A cluster's own nodes may open this many at the same moment.
const MIN_PENDING_PEERS: i32 = 32;

/// Raises the soft limit to the hard one, if the system allows it. The usual 1,024 is for programs that use `select`.
pub fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(MAX_OPEN_FILES).min(MAX_OPEN_FILES);
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}

/// Lowers the settings that ask for more than their part. Logs may have half. Of the rest, three sixteenths stay for
/// peers, jobs' stores and files in passing use.
pub(super) fn fit(settings: &mut NodeSettings) {
    let files = getrlimit(Resource::Nofile).current.and_then(|files| i32::try_from(files).ok()).unwrap_or(i32::MAX);
    let mut lowered = Vec::new();
    let mut lower = |name, setting: &mut i32, most: i32| {
        if *setting > most {
            *setting = most;
            lowered.push(format!("{name} is {most}"));
        }
    };
    lower("log.max.open.files", &mut settings.log_max_open_files, files / 2);
    let sixteenth = (files - settings.log_max_open_files) / 16;
    lower("max.connections", &mut settings.max_connections, 10 * sixteenth);
    lower("http.max.connections", &mut settings.http_max_connections, 2 * sixteenth);
    lower("peer.max.pending.connections", &mut settings.peer_max_pending_connections, sixteenth.max(MIN_PENDING_PEERS));
    if !lowered.is_empty() {
        tracing::info!("the process may open {files} files, so {}", lowered.join(", "));
    }
}
