//! Kafka's broker settings that a node accepts and does not use, so that a real `server.properties` starts one.
//!
//! The node's own table is asked first, so a family here may include names that are real settings.

/// Families of settings for the JVM broker's internals, or for features that do not exist here.
const FAMILIES: &str = "
    client.quota. confluent. controlled.shutdown. delegation.token. group.coordinator. group.share. group.streams.
    kafka. listener.name. metrics. quota.window. remote. rlmm.config. rsm.config. sasl. share. ssl. telemetry.
    unstable. zookeeper.";

const NAMES: &str = "
    add.partitions.to.txn.retry.backoff.max.ms add.partitions.to.txn.retry.backoff.ms
    alter.log.dirs.replication.quota.window.num alter.log.dirs.replication.quota.window.size.seconds
    auto.include.jmx.reporter background.threads broker.id.generation.enable compression.gzip.level
    compression.lz4.level compression.zstd.level config.providers connection.failed.authentication.delay.ms
    connections.max.reauth.ms control.plane.listener.name controller.performance.always.log.threshold.ms
    controller.performance.sample.period.ms controller.quorum.append.linger.ms controller.quorum.auto.join.enable
    controller.quorum.bootstrap.servers controller.quorum.election.backoff.max.ms controller.quorum.fetch.timeout.ms
    controller.quorum.request.timeout.ms controller.quorum.retry.backoff.ms controller.quota.window.num
    controller.quota.window.size.seconds controller.socket.timeout.ms cordoned.log.dirs
    delete.records.purgatory.purge.interval.requests early.start.listeners fetch.purgatory.purge.interval.requests
    group.consumer.assignors group.consumer.max.heartbeat.interval.ms
    group.consumer.max.session.timeout.ms group.consumer.migration.policy
    group.consumer.min.heartbeat.interval.ms group.consumer.min.session.timeout.ms
    group.consumer.regex.refresh.interval.ms initial.broker.registration.timeout.ms
    inter.broker.listener.name inter.broker.protocol.version leader.imbalance.per.broker.percentage log.cleaner.enable
    log.cleaner.io.buffer.load.factor log.cleaner.io.buffer.size log.cleaner.io.max.bytes.per.second
    log.cleaner.threads log.dir.failure.timeout.ms log.flush.offset.checkpoint.interval.ms
    log.flush.start.offset.checkpoint.interval.ms log.initial.task.delay.ms log.local.retention.bytes
    log.local.retention.ms log.message.downconversion.enable log.message.format.version
    log.message.timestamp.difference.max.ms log.preallocate log.segment.delete.delay.ms max.connection.creation.rate
    max.request.partition.size.limit
    metadata.log.dir metadata.log.max.record.bytes.between.snapshots metadata.log.max.snapshot.interval.ms
    metadata.log.segment.bytes metadata.log.segment.ms metadata.max.idle.interval.ms metadata.max.retention.bytes
    metadata.max.retention.ms metric.reporters num.recovery.threads.per.data.dir num.replica.alter.log.dirs.threads
    num.replica.fetchers offsets.commit.required.acks offsets.commit.timeout.ms offsets.load.buffer.size
    offsets.topic.compression.codec offsets.topic.segment.bytes principal.builder.class process.roles
    producer.id.expiration.check.interval.ms producer.purgatory.purge.interval.requests queued.max.requests
    replica.alter.log.dirs.io.max.bytes.per.second replica.fetch.backoff.ms replica.fetch.max.bytes
    replica.fetch.min.bytes replica.high.watermark.checkpoint.interval.ms replica.selector.class
    replica.socket.receive.buffer.bytes replica.socket.timeout.ms replication.quota.window.num
    replication.quota.window.size.seconds request.timeout.ms reserved.broker.max.id security.inter.broker.protocol
    security.providers server.max.startup.time.ms socket.connection.setup.timeout.max.ms
    socket.connection.setup.timeout.ms socket.listen.backlog.size socket.receive.buffer.bytes socket.send.buffer.bytes
    transaction.abort.timed.out.transaction.cleanup.interval.ms transaction.partition.verification.enable
    transaction.remove.expired.transaction.cleanup.interval.ms transaction.state.log.load.buffer.size
    transaction.state.log.min.isr transaction.state.log.segment.bytes transaction.two.phase.commit.enable
    unclean.leader.election.interval.ms";

/// Passing over one of these would quietly drop a protection, so they are accepted only when empty.
pub(crate) const PROTECTIONS: [&str; 2] = ["create.topic.policy.class.name", "alter.config.policy.class.name"];

pub(crate) fn families() -> impl Iterator<Item = &'static str> {
    FAMILIES.split_whitespace()
}

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    NAMES.split_whitespace()
}

pub(crate) fn contains(name: &str) -> bool {
    names().chain(PROTECTIONS).any(|known| known == name)
        || families().chain(["config.providers."]).any(|family| name.starts_with(family))
}
