//! The gauges of one node.

use skidway_broker::Broker;
use skidway_broker::metadata::PartitionState;

use super::{Scrape, flag};

pub(super) fn add(scrape: &mut Scrape, broker: &Broker) {
    let (node, image, disk, replicas) = (broker.node_id(), broker.image(), broker.disk(), broker.replica_views());
    let labels = [("id", &*node.to_string()), ("version", env!("CARGO_PKG_VERSION"))];
    scrape.add("skidway_node_info", "This node's id and version.", &labels, 1.0);

    let led = |is_so: fn(&PartitionState) -> bool| {
        image.partitions().filter(|(_, state)| state.leader == Some(node) && is_so(state)).count() as f64
    };
    let unled = image.partitions().filter(|(_, state)| state.leader.is_none()).count();
    let mut gauge = |name, help, value| scrape.add(name, help, &[], value);
    gauge("skidway_ready", "1 while this node serves clients.", flag(broker.is_ready()));
    gauge("skidway_controller", "1 if this node is the controller.", flag(broker.controller() == Some(node)));
    gauge("skidway_replicas", "Replicas that are online here.", replicas.len() as f64);
    gauge("skidway_leaders", "Partitions that this node leads.", led(|_| true));
    gauge(
        "skidway_under_replicated_partitions",
        "Those with a replica out of sync.",
        led(PartitionState::lacks_a_replica),
    );
    gauge(
        "skidway_under_min_isr_partitions",
        "Those that refuse acks=all.",
        led(|state| state.isr.len() < state.min_isr),
    );
    gauge("skidway_offline_partitions", "Partitions of the whole cluster that have no leader.", unled as f64);
    gauge(
        "skidway_log_bytes",
        "The size of this node's logs.",
        replicas.iter().map(|view| view.size_bytes as f64).sum(),
    );
    gauge("skidway_disk_floor_bytes", "With less free space, records are refused.", disk.floor_bytes as f64);
    if let (Some(total), Some(free)) = (disk.total_bytes, disk.free_bytes) {
        gauge("skidway_disk_size_bytes", "The size of the data directory's disk.", total as f64);
        gauge("skidway_disk_free_bytes", "Free space on that disk.", free as f64);
    }
    if let Some((cpu_seconds, resident_bytes, open_files)) = process() {
        gauge("process_cpu_seconds_total", "User and system CPU time.", cpu_seconds);
        gauge("process_resident_memory_bytes", "Resident memory.", resident_bytes);
        gauge("process_open_fds", "Open files and sockets.", open_files);
    }
}

/// None where there is no `/proc`.
fn process() -> Option<(f64, f64, f64)> {
    /// `USER_HZ`, which Linux keeps fixed for the sake of programs that read this file.
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2).map(|ticks| ticks.parse::<f64>().ok());
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let resident_kib: f64 = status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()?;
    let open_files = std::fs::read_dir("/proc/self/fd").ok()?.count();
    Some((ticks.sum::<Option<f64>>()? / TICKS_PER_SECOND, resident_kib * 1024.0, open_files as f64))
}
