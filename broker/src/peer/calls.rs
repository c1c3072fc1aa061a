//! Every call that nodes make to each other, with the byte that names it on the wire.

use std::sync::Arc;

use super::{Listed, answer};
use crate::Broker;
use crate::reply::Reply;

macro_rules! calls {
    ($($kind:literal => $request:ty,)*) => {
        $(impl Listed for $request {
            const KIND: u8 = $kind;
        })*

        pub(super) fn name(kind: u8) -> Option<&'static str> {
            match kind {
                $($kind => stringify!($request).rsplit(':').next().map(str::trim),)*
                _ => None,
            }
        }

        #[cfg(feature = "fuzzing")]
        pub(super) const PARSERS: &[super::fuzzing::Parser] =
            &[$(super::fuzzing::request::<$request>, super::fuzzing::reply::<$request>,)*];

        pub(super) async fn dispatch(broker: &Arc<Broker>, kind: u8, body: &[u8]) -> Result<Reply, &'static str> {
            match kind {
                $($kind => answer::<$request>(broker, body).await,)*
                _ => Err("this node does not know the request: it may need an upgrade"),
            }
        }
    };
}

calls! {
    1 => crate::quorum::Hello,
    2 => crate::quorum::JoinRequest,
    3 => crate::quorum::RaftMessages,
    4 => crate::quorum::DescribeQuorum,
    5 => crate::controller::shell::Petition,
    6 => crate::controller::recovery::DescribeLogEnds,
    7 => crate::lifecycle::Heartbeat,
    10 => crate::replica::FollowerFetch,
    11 => crate::replica::Nudge,
    12 => crate::replica::ReportFlushed,
    13 => crate::replica::CheckSegment,
    20 => crate::local::Read,
    21 => crate::local::Append,
    22 => crate::local::FindOffset,
    23 => crate::local::FindEpochEnd,
    24 => crate::local::MakeDurable,
    25 => crate::local::NodeMessage,
    26 => crate::local::TaskMessage,
    30 => crate::transaction::Enlist,
    31 => crate::transaction::WriteMarkers,
    32 => crate::transaction::InitJobProducer,
    33 => crate::transaction::EndJobTransaction,
    34 => crate::group::MirrorJobOffsets,
    35 => crate::group::DeleteJobOffsets,
    36 => crate::group::FetchOffsets,
    40 => crate::admin::Inspect,
    41 => crate::admin::FindTimes,
    42 => crate::admin::SeekGroup,
    43 => crate::admin::DeleteGroup,
    44 => crate::admin::ProduceOnce,
}
