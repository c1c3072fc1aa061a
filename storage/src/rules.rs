//! Safety rules that a simulator may switch off, to prove that it notices their absence.
//!
//! Without the `switchable-rules` feature there is no switch, and every rule is the constant `true`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// A returning follower truncates by leader epoch, never to its high watermark.
    TruncateByEpoch,
    /// While an ISR change is pending, the high watermark waits for the old and the new members.
    WaitForPendingIsr,
    /// A request to grow the ISR carries the follower's broker epoch, and a stale one is refused.
    CheckBrokerEpoch,
    /// A replica that restarted uncleanly is neither in sync nor eligible to lead.
    DistrustUncleanReplicas,
    /// Truncation rebuilds producer state from what is left.
    RebuildProducersOnTruncation,
    /// A transaction's first write to a partition is verified with its coordinator.
    VerifyTransactions,
    /// Tombstones and markers stay until every assigned replica has cleaned past them.
    WaitForReplicasToClean,
    /// A file's name is made durable by syncing its directory.
    SyncDirectories,
}

impl Rule {
    pub const ALL: [Rule; 8] = [
        Rule::TruncateByEpoch,
        Rule::WaitForPendingIsr,
        Rule::CheckBrokerEpoch,
        Rule::DistrustUncleanReplicas,
        Rule::RebuildProducersOnTruncation,
        Rule::VerifyTransactions,
        Rule::WaitForReplicasToClean,
        Rule::SyncDirectories,
    ];

    #[cfg(not(feature = "switchable-rules"))]
    #[inline(always)]
    pub const fn holds(self) -> bool {
        true
    }

    #[cfg(feature = "switchable-rules")]
    pub fn holds(self) -> bool {
        SWITCHED_OFF.get() != Some(self)
    }

    /// Runs `action` on this thread with the rule switched off.
    #[cfg(feature = "switchable-rules")]
    pub fn without<T>(self, action: impl FnOnce() -> T) -> T {
        struct Restore(Option<Rule>);
        impl Drop for Restore {
            fn drop(&mut self) {
                SWITCHED_OFF.set(self.0);
            }
        }
        let _restore = Restore(SWITCHED_OFF.replace(Some(self)));
        action()
    }
}

#[cfg(feature = "switchable-rules")]
thread_local! {
    static SWITCHED_OFF: std::cell::Cell<Option<Rule>> = const { std::cell::Cell::new(None) };
}
