//! Runs a scenario, or one seed of the random workload.

use std::collections::BTreeMap;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

use crate::audit::audit;
use crate::client::Client;
use crate::cluster::{Cluster, Spec};
use crate::nemesis::Nemesis;
use crate::workload::{EVENTS, TABLE, Workload, committed_offset};
use crate::world::World;

pub(crate) const RAMPAGE_MS: u64 = 9000;
/// A request that the network held back arrives within this time.
pub(crate) const LATEST_ARRIVAL_MS: u64 = 5000;

/// Ends the simulation's tasks even when a check has failed.
struct Dismantle(Cluster);

impl Drop for Dismantle {
    fn drop(&mut self) {
        self.0.dismantle();
    }
}

/// Starts a cluster, waits until it is healthy and runs `scenario` on it. Panics if an invariant breaks.
/// With `SIMULATOR_LOG` set, the brokers' logs are printed.
pub fn simulate<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
    seed: u64,
    spec: Spec,
    scenario: impl FnOnce(Cluster) -> F + Send + 'static,
) -> T {
    let cluster = Dismantle(Cluster::new(World::new(seed), spec));
    let cluster = &cluster.0;
    let _logging = std::env::var_os("SIMULATOR_LOG").map(|_| {
        let subscriber =
            tracing_subscriber::fmt().with_timer(cluster.world.clone()).with_ansi(false).with_test_writer();
        tracing::subscriber::set_default(subscriber.finish())
    });
    let outcome = cluster.world.spawn({
        let cluster = cluster.clone();
        async move {
            cluster.node_ids().into_iter().for_each(|node| cluster.start(node));
            cluster.healthy().await;
            scenario(cluster).await
        }
    });
    let mut outcome = std::pin::pin!(outcome);
    loop {
        cluster.step();
        if let Some(outcome) = outcome.as_mut().now_or_never() {
            return outcome;
        }
    }
}

impl tracing_subscriber::fmt::time::FormatTime for World {
    fn format_time(&self, writer: &mut tracing_subscriber::fmt::format::Writer<'_>) -> std::fmt::Result {
        write!(writer, "{:>6} ms", self.now_ms())
    }
}

/// A seed's cluster, and whether it may lose power everywhere at once.
pub(crate) fn random_spec(seed: u64) -> (Spec, bool) {
    let mut random = fastrand::Rng::with_seed(!seed);
    let (nodes, voters) = [(3, 3), (3, 3), (3, 3), (4, 3), (4, 3), (5, 5)][random.usize(..6)];
    let mut spec = Spec { nodes, voters, ..Spec::default() }
        .set("log.flush.scheduler.interval.ms", [200, 1000, 4000][random.usize(..3)]);
    let mode = random.u8(..5);
    match mode {
        0 => spec = spec.set("log.flush.interval.messages", 1),
        1 => spec.keeps_committed_records = false,
        _ => {}
    }
    (spec, mode <= 1)
}

/// The topics that the nemesis knows.
pub(crate) async fn create_topics(client: &Client) {
    let nodes = client.cluster.spec.nodes;
    client.create_topic(EVENTS, &[&[1, 2, 3], &[nodes, 1, 2]], &[]).await;
    let compacted = [
        ("cleanup.policy", "compact"),
        ("delete.retention.ms", "200"),
        ("segment.bytes", "600"),
        ("min.cleanable.dirty.ratio", "0.01"),
    ];
    client.create_topic(TABLE, &[&[2, nodes, 1]], &compacted).await;
}

/// Clients write and read under random faults, everything heals, and the logs are audited. Gives the run's trace.
pub fn run_seed(seed: u64) -> u64 {
    let (spec, survives_blackouts) = random_spec(seed);
    simulate(seed, spec, move |cluster| async move {
        let client = Client::new(&cluster);
        create_topics(&client).await;

        let workload = Workload::new(client.clone());
        let producers = (0..3).map(|target| workload.clone().produce(target).boxed());
        let others = [
            workload.clone().consume().boxed(),
            workload.clone().transact("old", false).boxed(),
            workload.clone().transact("new", true).boxed(),
        ];
        let clients: Vec<BoxFuture<()>> =
            producers.chain(others).map(|client| cluster.world.spawn(client).boxed()).collect();

        let mut nemesis = Nemesis::new(&cluster, survives_blackouts);
        nemesis.rampage(RAMPAGE_MS).await;
        nemesis.heal();
        let keep_running = || cluster.node_ids().into_iter().for_each(|node| nemesis.revive(node));
        let all_arrived = cluster.world.sleep(LATEST_ARRIVAL_MS);
        workload.wind_down();
        let mut clients = std::pin::pin!(join_all(clients));
        let have_ended = || {
            keep_running();
            clients.as_mut().now_or_never().is_some()
        };
        cluster.until("every client has completed a write", have_ended).await;
        all_arrived.await;
        let is_settled = || {
            keep_running();
            cluster.is_settled()
        };
        let mut offsets = BTreeMap::new();
        for group in ["old", "new"] {
            offsets.insert(
                group,
                cluster.world.timeout(60_000, committed_offset(&client, group)).await.expect("an offset stays pending"),
            );
        }
        cluster.until("the cluster is healthy and no transaction is open", is_settled).await;
        audit(&cluster, &workload.notes.lock(), &offsets);
        cluster.world.trace()
    })
}
