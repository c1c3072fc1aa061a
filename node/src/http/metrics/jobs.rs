//! The jobs whose coordinators are on this node, so that each job is reported once.

use futures_util::future::join_all;
use skidway_broker::JOB_GROUP_PREFIX;
use skidway_processor::facts::Meters;

use super::{Scrape, flag};
use crate::JobState;
use crate::job::Jobs;
use crate::observe::Observer;

pub(super) async fn add(scrape: &mut Scrape, jobs: &Jobs, observer: &Observer) {
    let (image, node) = (jobs.broker.image(), jobs.broker.node_id());
    let here = image.jobs.values().filter(|job| job.node == Some(node));
    let asked = here.map(async |job| Some((jobs.status(&job.name).await.ok()?, jobs.facts(&job.name).await.ok()?)));
    let asked = join_all(Vec::from_iter(asked)).await;
    if asked.is_empty() {
        return;
    }
    let snapshot = observer.snapshot().await;
    let groups = snapshot.groups();
    for ((job, status), facts) in asked.into_iter().flatten() {
        // Prometheus keeps the label `job` for itself.
        let mut add = |name, help, value| scrape.add(name, help, &[("name", &job.name)], value);
        let counters = job.counters;
        add("skidway_job_running", "1 while the job's tasks run.", flag(job.state == JobState::Running));
        add("skidway_job_restarts_total", "Restarts since it came to this node.", job.restarts as f64);
        add("skidway_job_records_in_total", "Records read and committed.", counters.records_in as f64);
        add("skidway_job_records_out_total", "Records written and committed.", counters.records_out as f64);
        add("skidway_job_late_records_total", "Rows dropped as late.", counters.late_records as f64);
        add("skidway_job_bad_records_total", "Records dropped as undecodable.", counters.bad_records as f64);
        add("skidway_job_commits_total", "Epochs committed on this node.", status.commit_count as f64);
        add(
            "skidway_job_commit_seconds_total",
            "Their time from barrier to markers.",
            status.commit_time.as_secs_f64(),
        );
        if let Some(mirror) = groups.get(format!("{JOB_GROUP_PREFIX}{}", job.name).as_str()) {
            add("skidway_job_lag", "Input records yet to be committed.", snapshot.lag_of(*mirror) as f64);
        }

        let meters = || facts.tasks.iter().filter_map(|task| Some(&task.observed.as_ref()?.meters));
        let sum = |value: fn(&Meters) -> f64| meters().map(value).sum();
        if meters().count() == job.tasks.len() && job.state == JobState::Running {
            add("skidway_job_state_bytes", "The size of its state.", sum(|task| task.state_bytes as f64));
            add("skidway_job_busy_seconds_total", "Time that its tasks worked.", sum(|task| task.busy.as_secs_f64()));
            let held_back = sum(|task| task.held_back.as_secs_f64());
            add("skidway_job_backpressured_seconds_total", "Time that they waited for room.", held_back);
        }
        if let Some(watermark) = meters().filter_map(|task| task.watermark).min() {
            let delay_seconds = snapshot.at_ms.saturating_sub(watermark) as f64 / 1000.0;
            add(
                "skidway_job_watermark_delay_seconds",
                "How far its least watermark is behind the clock.",
                delay_seconds,
            );
        }
    }
}
