//! A node's settings. The defaults of topic settings are declared with those, in `topic.rs`.

mod access;
mod addresses;
mod authorizer;
pub(crate) mod security;

use std::collections::BTreeMap;

pub(crate) use access::canonical;
pub use addresses::ClientListener;
pub use authorizer::{Authorizer, SuperUsers};
pub use security::{PortSasl, PortSecurity, PortTls, Protocol};

use crate::{Address, ClientAuth, HostLimit, Listener, Secret, TopicSettings, Voter};

const MIB: i32 = 1024 * 1024;

choices! {
    pub enum LogFormat {
        Text = "text",
        Json = "json",
    }
}

settings! {
    #[derive(Clone, Debug, PartialEq)]
    pub struct NodeSettings {
        // Identity and addresses.

        /// This node's id, unique in its cluster. Also read as `broker.id`.
        "node.id" => node_id: i32 = 1, min 0;
        /// The data directory. Of a list, only the first is used. Also read as `log.dir`.
        "log.dirs" => log_dirs: String = "./skidway-data".to_owned();
        /// This node's rack. Replicas are spread across racks, and consumers may fetch from a replica in theirs.
        "broker.rack" => broker_rack: Option<String> = None;
        /// Where to listen, each as `NAME://HOST:PORT`. An empty host means every interface, and port 0 any free port.
        "listeners" => listeners: Vec<Listener> =
            vec![Listener { name: "PLAINTEXT".to_owned(), address: Address::new("127.0.0.1", 9092) }];
        /// The address that clients are told for each listener. Unset: the listener's own address, with this
        /// machine's name in place of a wildcard.
        "advertised.listeners" => advertised_listeners: Vec<Listener> = Vec::new();
        /// The listeners that are not for clients. The first of them is the peer port.
        "controller.listener.names" => controller_listener_names: Vec<String> = vec!["CONTROLLER".to_owned()];
        /// `NAME:PROTOCOL` for each listener that is not named after its protocol: `PLAINTEXT`, `SSL`,
        /// `SASL_PLAINTEXT` or `SASL_SSL`.
        "listener.security.protocol.map" => listener_security_protocol_map: Vec<String> = Vec::new();
        /// The voters' peer addresses, each as `ID@HOST:PORT`. Unset: this node is a quorum of one.
        "controller.quorum.voters" => controller_quorum_voters: Vec<Voter> = Vec::new();
        /// Where to listen for other nodes. Unset: the controller listener, or else this node's entry among the voters.
        "peer.listen" => peer_listen: Option<Address> = None;
        /// Where the HTTP API listens. Unset: port 9080 on the first client listener's host.
        "http.listen" => http_listen: Option<Address> = None;
        /// Further host names by which the HTTP API may be called, such as a proxy's. It always answers to IP addresses,
        /// `localhost` and the node's advertised names. Refusing others keeps a web page from posing as the dashboard.
        "http.allowed.hosts" => http_allowed_hosts: Vec<String> = Vec::new();
        /// How `skidway serve` writes its own log: as text, or as one JSON object a line.
        "logging.format" => logging_format: LogFormat = LogFormat::Text;

        // TLS and SASL.

        /// A PEM file with this node's private key and certificate chain.
        "ssl.keystore.location" => ssl_keystore_location: Option<String> = None;
        /// A PEM file with the certificate chain alone.
        "ssl.certificate.location" => ssl_certificate_location: Option<String> = None;
        /// A PEM file with the private key alone.
        "ssl.key.location" => ssl_key_location: Option<String> = None;
        /// The certificate chain as PEM text.
        "ssl.keystore.certificate.chain" => ssl_keystore_certificate_chain: Option<Secret> = None;
        /// The private key as PEM text.
        "ssl.keystore.key" => ssl_keystore_key: Option<Secret> = None;
        /// Only `PEM` can be used.
        "ssl.keystore.type" => ssl_keystore_type: String = "PEM".to_owned();
        /// A PEM file with the authorities that sign the certificates of clients and peers.
        "ssl.truststore.location" => ssl_truststore_location: Option<String> = None;
        /// Those authorities as PEM text.
        "ssl.truststore.certificates" => ssl_truststore_certificates: Option<Secret> = None;
        /// Only `PEM` can be used.
        "ssl.truststore.type" => ssl_truststore_type: String = "PEM".to_owned();
        /// Whether an `SSL` listener asks clients for a certificate: `none`, `requested` or `required`.
        "ssl.client.auth" => ssl_client_auth: ClientAuth = ClientAuth::None;
        /// How a certificate's subject becomes a principal: a list of `RULE:pattern/replacement/` and `DEFAULT`.
        "ssl.principal.mapping.rules" => ssl_principal_mapping_rules: String = "DEFAULT".to_owned();
        /// The versions of TLS to offer. Older ones than these are passed over.
        "ssl.enabled.protocols" => ssl_enabled_protocols: Vec<String> = crate::tls::default_protocols();
        /// With `https`, a peer's certificate must name the host that was dialled. Empty turns that check off.
        "ssl.endpoint.identification.algorithm" => ssl_endpoint_identification_algorithm: String = "https".to_owned();
        /// How often the PEM files are read again.
        "ssl.reload.interval.ms" => ssl_reload_interval_ms: i64 = 5000, min 10;
        /// Whether the HTTP port uses TLS. Unset: if the first client listener does.
        "http.ssl.enable" => http_ssl_enable: Option<bool> = None;
        /// The mechanisms that a SASL listener offers.
        "sasl.enabled.mechanisms" => sasl_enabled_mechanisms: Vec<String> = security::MECHANISMS.map(str::to_owned).into();
        /// The PLAIN users, the first SCRAM user, and this node's login to its peers. See [security.md](security.md).
        "sasl.jaas.config" => sasl_jaas_config: Option<Secret> = None;
        /// The largest request that a client may send before it has logged in.
        "sasl.server.max.receive.size" => sasl_server_max_receive_size: i32 = 16 << 10, min 512;
        /// The most SCRAM users.
        "sasl.scram.max.users" => sasl_scram_max_users: i32 = 100_000, min 1;
        /// How long a new connection has for TLS's handshake and SASL together.
        "connection.authentication.timeout.ms" => connection_authentication_timeout_ms: i64 = 10_000, min 1;
        /// How long a SASL login lasts. The next request after that closes the connection, and its client logs in
        /// again on a new one. 0 means for ever.
        "connections.max.reauth.ms" => connections_max_reauth_ms: i64 = 0, min 0;
        /// How long the answer to a failed SASL login is held back.
        "connection.failed.authentication.delay.ms" => connection_failed_authentication_delay_ms: i32 = 100, min 0;

        // Topics.

        /// Whether asking for a missing topic creates it.
        "auto.create.topics.enable" => auto_create_topics_enable: bool = true;
        /// Whether topics can be deleted.
        "delete.topic.enable" => delete_topic_enable: bool = true;
        /// The partitions of a topic created without a count.
        "num.partitions" => num_partitions: i32 = 1, min 1;
        /// The most partitions that all topics together may have.
        "cluster.max.partitions" => cluster_max_partitions: i32 = 200_000, min 1;
        /// The replicas of a topic created without a count. Unset: the number of voters, at most 3.
        "default.replication.factor" => default_replication_factor: Option<i16> = None, min 1;
        /// The partitions of `__consumer_offsets`, when it is created.
        "offsets.topic.num.partitions" => offsets_topic_num_partitions: i32 = 16, min 1;
        /// The replicas of `__consumer_offsets`, when it is created. Unset: the number of voters, at most 3.
        "offsets.topic.replication.factor" => offsets_topic_replication_factor: Option<i16> = None, min 1;
        /// The partitions of `__transaction_state`, when it is created.
        "transaction.state.log.num.partitions" => transaction_state_log_num_partitions: i32 = 16, min 1;
        /// The replicas of `__transaction_state`, when it is created. Unset: the number of voters, at most 3.
        "transaction.state.log.replication.factor" =>
            transaction_state_log_replication_factor: Option<i16> = None, min 1;

        // ACLs.

        /// `org.apache.kafka.metadata.authorizer.StandardAuthorizer` switches [ACLs](acls.md) on. Unset: whoever can
        /// connect may do anything.
        "authorizer.class.name" => authorizer_class_name: Option<Authorizer> = None;
        /// The principals that no ACL limits, separated by semicolons: `User:admin;User:CN=ops,O=Example`.
        "super.users" => super_users: SuperUsers = SuperUsers::default();
        /// Whether a resource that no ACL covers is open to everyone.
        "allow.everyone.if.no.acl.found" => allow_everyone_if_no_acl_found: bool = false;
        /// The most ACLs.
        "cluster.max.acls" => cluster_max_acls: i32 = 100_000, min 0;

        // Logs.

        /// `log.retention.ms` in hours, used when neither that nor `log.retention.minutes` is set.
        "log.retention.hours" => log_retention_hours: i32 = 168;
        /// `log.retention.ms` in minutes, used when that is not set.
        "log.retention.minutes" => log_retention_minutes: Option<i32> = None;
        /// `log.roll.ms` in hours, used when that is not set.
        "log.roll.hours" => log_roll_hours: i32 = 168, min 1;
        /// `log.roll.jitter.ms` in hours, used when that is not set.
        "log.roll.jitter.hours" => log_roll_jitter_hours: i32 = 0, min 0;
        /// How often retention runs.
        "log.retention.check.interval.ms" => log_retention_check_interval_ms: i64 = 300_000, min 1;
        /// How long compaction waits when it finds nothing to do.
        "log.cleaner.backoff.ms" => log_cleaner_backoff_ms: i64 = 15_000, min 0;
        /// The memory for compaction's map of keys. A log with more keys than fit takes several passes.
        "log.cleaner.dedupe.buffer.size" => log_cleaner_dedupe_buffer_size: i64 = 128 << 20, min 1024;
        /// How often written records are flushed to disk in the background.
        "log.flush.scheduler.interval.ms" => log_flush_scheduler_interval_ms: i64 = 1000, min 1;
        /// With less free disk than this, produce is refused while reads and deletes go on.
        "log.min.free.bytes" => log_min_free_bytes: i64 = 256 << 20, min 0;
        /// A node whose disk keeps a flush waiting for this long gives up its leaderships until the disk answers.
        "log.stall.timeout.ms" => log_stall_timeout_ms: i64 = 30_000, min 1;
        /// Every log's checksums are verified in the background at start, and again after this long. -1 never does.
        "log.scrub.interval.ms" => log_scrub_interval_ms: i64 = 604_800_000, min -1;
        /// The most segment and index files that are kept open.
        "log.max.open.files" => log_max_open_files: i32 = 1024, min 8;
        /// Disk that is held in a file and given up when a full disk would stop retention from recording its work.
        "log.reserve.bytes" => log_reserve_bytes: i32 = 4 * MIB, min 0;
        /// A partition that has grown by this much is checkpointed, which bounds the work of recovery after a crash.
        "log.checkpoint.bytes" => log_checkpoint_bytes: i64 = 64 << 20, min 1;
        /// How much of each partition's flushed data is checked for damage at start-up.
        "log.recovery.recheck.bytes" => log_recovery_recheck_bytes: i64 = 64 << 10, min 0;
        /// The most producers without an open transaction that one partition remembers. The longest idle go first.
        "log.max.producers" => log_max_producers: i32 = 100_000, min 1;
        /// How long a partition remembers a producer that has stopped writing.
        "producer.id.expiration.ms" => producer_id_expiration_ms: i64 = 86_400_000, min 1;

        // Requests.

        /// The most that one produced batch may decompress to.
        "message.max.decompressed.bytes" => message_max_decompressed_bytes: i32 = 64 * MIB, min 1;
        /// The most produced batches that decompress at once among those that inflate unusually far, and the most
        /// lookups by time that run at once.
        "num.decompression.threads" => num_decompression_threads: i32 = 2, min 1, max 32;
        /// The largest Produce request. Other requests are also limited to 8 MiB.
        "socket.request.max.bytes" => socket_request_max_bytes: i32 = 100 * MIB, min 1;
        /// The memory for clients' requests and replies in flight. See [limits.md](limits.md#memory). -1 means no limit.
        "queued.max.request.bytes" => queued_max_request_bytes: i64 = 384 << 20, min -1;
        /// How long a client has to finish sending a request that it has begun, or to read a reply.
        "request.frame.timeout.ms" => request_frame_timeout_ms: i64 = 30_000, min 1;
        /// The most connections on all client listeners together. A low limit on open files lowers it.
        "max.connections" => max_connections: i32 = 50_000, min 0;
        /// The most of them from one address.
        "max.connections.per.ip" => max_connections_per_ip: i32 = 20_000, min 0;
        /// Other such limits for some addresses, each as `HOST:COUNT`. Names are resolved when the node starts.
        "max.connections.per.ip.overrides" => max_connections_per_ip_overrides: Vec<HostLimit> = Vec::new();
        /// The most connections to the peer port that have yet to prove themselves. One more closes the oldest. A low
        /// limit on open files lowers it.
        "peer.max.pending.connections" => peer_max_pending_connections: i32 = 256, min 1;
        /// The most connections to the HTTP port. A low limit on open files lowers it.
        "http.max.connections" => http_max_connections: i32 = 1000, min 1;
        /// The largest body of an HTTP request, other than a module or a savepoint.
        "http.max.body.bytes" => http_max_body_bytes: i32 = 2 * MIB, min 1;
        /// The memory for the bodies of all HTTP requests in flight.
        "http.queued.max.body.bytes" => http_queued_max_body_bytes: i32 = 64 * MIB, min 1;
        /// How long a connection may sit idle before it is closed.
        "connections.max.idle.ms" => connections_max_idle_ms: i64 = 600_000, min 1;
        /// The most record bytes in one fetch response. The first batch is sent whole even if it is larger.
        "fetch.max.bytes" => fetch_max_bytes: i32 = 55 * MIB, min 1024;
        /// The most incremental fetch sessions that are kept.
        "max.incremental.fetch.session.cache.slots" => max_incremental_fetch_session_cache_slots: i32 = 1000, min 0;
        /// The most partitions in all of those sessions together.
        "max.incremental.fetch.session.cache.partitions" => max_incremental_fetch_session_cache_partitions: i32 = 500_000, min 0;
        /// The threads that run Raft, the controller and heartbeats.
        "num.network.threads" => num_network_threads: i32 = 1, min 1, max 1024;
        /// The threads that read, serve and answer clients' requests, and replicate partitions.
        "num.io.threads" => num_io_threads: i32 = 8, min 1, max 1024;

        // Replication and failover.

        /// How long a follower may lag before it leaves the in-sync replicas.
        "replica.lag.time.max.ms" => replica_lag_time_max_ms: i64 = 10_000, min 1;
        /// How long a follower's fetch waits for new records.
        "replica.fetch.wait.max.ms" => replica_fetch_wait_max_ms: i64 = 500, min 0;
        /// The most record bytes in one response to a follower.
        "replica.fetch.response.max.bytes" => replica_fetch_response_max_bytes: i32 = 10 * MIB, min 1;
        /// The bytes per second that this node sends to replicas that a reassignment is adding.
        "leader.replication.throttled.rate" => leader_replication_throttled_rate: i64 = i64::MAX, min 0;
        /// The bytes per second that this node fetches for replicas that a reassignment is adding.
        "follower.replication.throttled.rate" => follower_replication_throttled_rate: i64 = i64::MAX, min 0;
        /// How often this node tells the voters that it is alive.
        "broker.heartbeat.interval.ms" => broker_heartbeat_interval_ms: i64 = 150, min 1;
        /// How long a silent node keeps its partitions.
        "broker.session.timeout.ms" => broker_session_timeout_ms: i64 = 1200, min 1;
        /// How long a voter waits for a silent controller before it stands for election.
        "controller.quorum.election.timeout.ms" => controller_quorum_election_timeout_ms: i64 = 800, min 1;
        /// The metadata records between snapshots of the cluster's state.
        "metadata.log.max.records.between.snapshots" => metadata_log_max_records_between_snapshots: i64 = 5000, min 1;
        /// Whether leadership returns to each partition's preferred replica by itself.
        "auto.leader.rebalance.enable" => auto_leader_rebalance_enable: bool = true;
        /// How often the controller looks for leadership to return.
        "leader.imbalance.check.interval.seconds" => leader_imbalance_check_interval_seconds: i64 = 300, min 1;

        // Groups and transactions.

        /// How long a new group waits for more members before its first rebalance. Unset: 0 on a single node,
        /// otherwise 3000.
        "group.initial.rebalance.delay.ms" => group_initial_rebalance_delay_ms: Option<i64> = None, min 0;
        /// The shortest session timeout that a member of a classic group may ask for.
        "group.min.session.timeout.ms" => group_min_session_timeout_ms: i64 = 6000, min 0;
        /// The longest session timeout that a member of a classic group may ask for.
        "group.max.session.timeout.ms" => group_max_session_timeout_ms: i64 = 1_800_000, min 1;
        /// The most members in a classic group.
        "group.max.size" => group_max_size: i32 = i32::MAX, min 1;
        /// How long a silent member of a consumer-protocol group keeps its partitions.
        "group.consumer.session.timeout.ms" => group_consumer_session_timeout_ms: i32 = 45_000, min 1;
        /// How often members of a consumer-protocol group are told to send heartbeats.
        "group.consumer.heartbeat.interval.ms" => group_consumer_heartbeat_interval_ms: i32 = 5000, min 1;
        /// The most members in a consumer-protocol group.
        "group.consumer.max.size" => group_consumer_max_size: i32 = i32::MAX, min 1;
        /// The most groups in one partition of `__consumer_offsets`. One more is refused with POLICY_VIOLATION.
        "offsets.partition.max.groups" => offsets_partition_max_groups: i32 = 50_000, min 1;
        /// The longest metadata string that can be committed with an offset.
        "offset.metadata.max.bytes" => offset_metadata_max_bytes: i32 = 4096, min 0;
        /// How long a group's offsets outlive its last member.
        "offsets.retention.minutes" => offsets_retention_minutes: i32 = 10_080, min 1;
        /// How often expired offsets are removed.
        "offsets.retention.check.interval.ms" => offsets_retention_check_interval_ms: i64 = 600_000, min 1;
        /// The longest transaction timeout that a producer may ask for.
        "transaction.max.timeout.ms" => transaction_max_timeout_ms: i64 = 3_600_000, min 1;
        /// How long an unused transactional id is remembered.
        "transactional.id.expiration.ms" => transactional_id_expiration_ms: i64 = 604_800_000, min 1;
        /// The most transactional ids in one partition of `__transaction_state`. One more replaces the longest unused.
        "transaction.state.partition.max.ids" => transaction_state_partition_max_ids: i32 = 100_000, min 1;

        // Jobs.

        /// The least time between two commits of a job that has output waiting. Longer saves disk flushes.
        "job.epoch.min.ms" => job_epoch_min_ms: i32 = 10, min 0;
        /// The longest that a job leaves anything uncommitted.
        "job.epoch.max.ms" => job_epoch_max_ms: i32 = 500, min 0;
        /// The most input that a job reads for one commit.
        "job.epoch.max.bytes" => job_epoch_max_bytes: i32 = 256 * MIB, min 1;
        /// The most output that a job may make on this node for one commit, or it fails. It commits at a 64th of this.
        "job.epoch.max.output.bytes" => job_epoch_max_output_bytes: i64 = 1 << 30, min 1_048_576;
        /// How many more groups a window task may fire for one commit than it opened. The rest follow in the next.
        "job.epoch.max.firings" => job_epoch_max_firings: i32 = 100_000, min 1;
        /// The memory for one job's state on this node, unless the job sets `skidway.state.memory`. The rest is on disk.
        "job.state.memory.bytes" => job_state_memory_bytes: i64 = 1 << 30, min 1_048_576;
        /// How often a job's local store is brought up to date on disk. A restart replays the changes since.
        "job.state.checkpoint.ms" => job_state_checkpoint_ms: i32 = 20_000, min 10;
        /// How long a local store is kept once its job runs without it, in case the tasks come back.
        "job.state.cleanup.delay.ms" => job_state_cleanup_delay_ms: i64 = 600_000, min 0;
        /// How long a node that has joined or come back must stay live before running jobs spread onto it. With -1
        /// they do so only when they next restart.
        "job.rebalance.delay.ms" => job_rebalance_delay_ms: i64 = 10_000, min -1;
        /// The most memory that one task's instance of a WebAssembly module may have, and the most that it may add to
        /// its state in one batch.
        "job.wasm.memory.max.bytes" => job_wasm_memory_max_bytes: i32 = 256 * MIB, min 1;
        /// The longest that a WebAssembly module may work on one batch.
        "job.wasm.batch.max.ms" => job_wasm_batch_max_ms: i32 = 10_000, min 1;
    }
    with {
        /// What a topic gets where it sets nothing itself: `message.max.bytes`, `log.retention.ms` and the like.
        topic_defaults: TopicSettings,
        /// The text of every setting that went through [`NodeSettings::set`], under its main name. Secrets are hidden.
        given: BTreeMap<&'static str, String>,
        /// Each `listener.name.SCOPE.SETTING`, by scope and setting.
        overrides: BTreeMap<(String, &'static str), Secret>,
    }
}
