//! One attempt at a job: fence, find the splits, lay the tasks out, and coordinate them until something ends it.
//!
//! Only the coordinator can begin or commit a transaction, and only with the ticket that the fence gave it. So
//! whatever an older attempt still does, on whichever node, none of it is ever committed.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Either, join_all, select, try_join_all};
use skidway_plan::OperatorId;
use skidway_protocol::NodeId;

use super::coordinator::Coordinator;
use super::crew::Crew;
use super::job::Run;
use super::layout::Layout;
use super::ledger::Ledger;
use super::message::{Answer, Command, Deployment, Offer, Report, Request};
use super::mirror::Mirror;
use super::{Job, Site, link, torn_down, worker};
use crate::host::race;
use crate::source::enumerate;
use crate::state::Head;
use crate::{Failure, Log, Topic};

/// A node that takes longer to say what it offers gets no task.
const SURVEY_TIMEOUT: Duration = Duration::from_secs(2);
const DEPLOY_TIMEOUT: Duration = Duration::from_secs(10);
/// A node that misses the end finds out with its next heartbeat.
const FAREWELL_TIMEOUT: Duration = Duration::from_millis(500);
const NEWCOMER_INTERVAL: Duration = Duration::from_secs(1);

/// With each, everything is committed.
pub(super) enum Ending {
    Finished,
    Stopped,
    /// A source has new partitions for the next attempt.
    Outgrown,
    /// The next attempt has other nodes to choose from.
    Moved,
}

pub(super) async fn run(run: &mut Run<'_>) -> Result<Ending, Failure> {
    let (site, log, mirror) = (run.site, run.log, Mirror::default());
    let mut mirroring = pin!(mirror.keep(&**log, &*site.host));
    let ending = race(coordinate(run, &mirror), (&mut mirroring).then(|()| pending())).await?;
    mirror.end();
    mirroring.await;
    Ok(ending)
}

async fn coordinate(run: &mut Run<'_>, mirror: &Mirror) -> Result<Ending, Failure> {
    let (job, site, log) = (run.job.clone(), run.site, run.log);
    let mut ticket = log.fence().await?;
    let mut head = Head::read(&**log, site, &job).await?;
    let progress = head.progress.unwrap_or_default();
    run.control.set_progress(progress);
    check_operators(&job, head.operators())?;

    let mut ledger = Ledger::new(&job.changelog, progress, head.splits.clone());
    if progress.finished {
        mirror.show(ledger.positions());
        return Ok(Ending::Finished);
    }
    head.splits = enumerate(&**log, &job.plan, &head.splits, progress.epochs == 0, run.skip_lost).await?;
    if let Some(transaction) = ledger.set_splits(&head.splits, log.now_ms())? {
        ticket = transaction.commit(&**log, ticket).await?;
        run.control.set_progress(ledger.progress);
    }
    run.skip_lost = false;
    mirror.show(ledger.positions());

    let (topics, recipe) = (written_topics(&job, &**log)?, log.recipe());
    let nodes = site.peers.as_ref().filter(|_| recipe.is_some()).map(|peers| peers.nodes()).unwrap_or_default();
    let mut offers = survey(site, &job, nodes).await;
    if offers.is_empty() {
        offers.insert(site.node, Offer::default());
    }
    let layout = Layout::new(&job, &head.splits, &offers, site.node, |id| site.peers.as_ref()?.leader(id));
    let attempt = site.next_attempt(job.changelog.topic.id, log.generation());
    let seed = log.now_ms().cast_unsigned();
    let deployment = Deployment { attempt, coordinator: site.node, layout, head, topics, seed };

    let enrolled = site.enrol(deployment).map_err(Failure::Transient)?;
    let crew = &enrolled.crew;
    if let Some(recipe) = &recipe {
        let request = Request::Deploy { deployment: Box::new(crew.deployment.clone()), recipe: recipe.clone() };
        let deploys: Vec<_> = crew.others().map(|node| deploy(site, node, &request)).collect();
        try_join_all(deploys).await?;
    }
    link::start(crew)?;
    run.control.set_crew(Arc::downgrade(crew));

    let spreading = spread(crew, &job, offers.keys().copied().collect(), recipe.is_some());
    let coordinating = race(Coordinator::new(run, crew, ledger, ticket, mirror).run(), spreading.then(|()| pending()));
    let serving = worker::serve(crew, async { Ok((job.clone(), log.clone())) });
    match select(pin!(coordinating), pin!(serving)).await {
        Either::Left((Ok(ending), serving)) => {
            crew.command_all(&Command::End);
            serving.await;
            site.host.timeout(FAREWELL_TIMEOUT, crew.flushed()).await;
            Ok(ending)
        }
        Either::Left((failure, _)) => failure,
        Either::Right(_) => Err(torn_down()),
    }
}

pub(super) fn check_operators(job: &Job, mut saved: impl Iterator<Item = OperatorId>) -> Result<(), Failure> {
    match saved.find(|id| job.plan.nodes().iter().all(|node| node.id != *id)) {
        Some(stray) => {
            Err(Failure::Fatal(format!("the job has saved state for an operator {stray} that its plan lacks")))
        }
        None => Ok(()),
    }
}

fn written_topics(job: &Job, log: &dyn Log) -> Result<BTreeMap<String, Topic>, Failure> {
    let deleted =
        |name| Failure::Fatal(format!("sink topic {name} was deleted; `skidway job resume` creates it again"));
    job.plan.written_topics().map(|name| Ok((name.clone(), log.topic(name).ok_or_else(|| deleted(name))?))).collect()
}

/// The offers of those among `nodes` that make one in time.
async fn survey(site: &Site, job: &Job, nodes: Vec<NodeId>) -> BTreeMap<NodeId, Offer> {
    let ask = |node| async move {
        if node == site.node {
            return Some((node, site.offer(&job.changelog)?));
        }
        match site.host.timeout(SURVEY_TIMEOUT, site.ask(node, &Request::Survey { job: job.changelog.clone() })).await?
        {
            Ok(Answer::Offer(offer)) => Some((node, offer)),
            _ => None,
        }
    };
    join_all(Vec::from_iter(nodes.into_iter().map(ask))).await.into_iter().flatten().collect()
}

async fn deploy(site: &Site, node: NodeId, request: &Request) -> Result<(), Failure> {
    let cause = match site.host.timeout(DEPLOY_TIMEOUT, site.ask(node, request)).await {
        Some(Ok(Answer::Refused(cause))) => cause,
        Some(Ok(_)) => return Ok(()),
        Some(Err(failure)) => failure.to_string(),
        None => "it did not answer in time".into(),
    };
    Err(Failure::Transient(format!("cannot start tasks on node {node}: {cause}")))
}

/// Asks for a new layout once nodes that this one did not know have stayed for a while, and would make it more even.
async fn spread(crew: &Arc<Crew>, job: &Job, known: BTreeSet<NodeId>, may_spread: bool) {
    let (site, layout) = (&crew.site, &crew.deployment.layout);
    if let Some(peers) = site.peers.as_ref().filter(|_| may_spread && layout.is_crowded_for(usize::MAX)) {
        let mut arrivals = BTreeMap::new();
        loop {
            site.host.sleep(NEWCOMER_INTERVAL).await;
            let (now, nodes, delay) = (site.host.now(), peers.nodes(), peers.rebalance_delay());
            arrivals.retain(|node, _| nodes.contains(node));
            let mut stayed = Vec::new();
            for &node in nodes.iter().filter(|node| !known.contains(node)) {
                let since = *arrivals.entry(node).or_insert(now);
                stayed.extend(delay.is_some_and(|delay| now - since >= delay).then_some(node));
            }
            if !stayed.is_empty()
                && layout.is_crowded_for(known.len() + stayed.len())
                && !survey(site, job, stayed).await.is_empty()
            {
                break crew.report(Report::Move);
            }
        }
    }
}
