//! Holds clients to their quotas (KIP-219).
//!
//! A request is always served, and then paid for from an account that fills at the quota's rate. If that leaves a
//! debt, the reply says how long it takes to clear, and the connection is not read for that long. A new connection
//! starts with its account's debt.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::metadata::{Flow, Party, QuotaEntity, Quotas};
use crate::{Broker, Client};

/// An account holds at most this much of its rate.
const BURST_MS: f64 = 1000.0;
/// Accounts that are full say nothing, and are dropped whenever the number of all has doubled, from this one on.
const MIN_SWEPT_ACCOUNTS: usize = 1024;

/// The quota that applies to one client, and the account that it pays from.
#[derive(Debug, PartialEq)]
pub(crate) struct Allowance {
    account: (Flow, QuotaEntity),
    pub bytes_per_second: u64,
}

impl Allowance {
    pub fn find(quotas: &Quotas, flow: Flow, user: &str, client_id: &str) -> Option<Self> {
        if quotas.is_empty() {
            return None;
        }
        QuotaEntity::candidates(user, client_id).find_map(|entity| {
            let bytes_per_second = *quotas.get(&entity)?.get(&flow)?;
            let own = |party, name: &str| if party == Party::Default { Party::Named(name.to_owned()) } else { party };
            let payer = QuotaEntity { user: own(entity.user, user), client_id: own(entity.client_id, client_id) };
            Some(Self { account: (flow, payer), bytes_per_second })
        })
    }
}

struct Account {
    /// By how many bytes it is short of full.
    spent: f64,
    at_ms: u64,
    bytes_per_ms: f64,
}

impl Account {
    fn spent_at(&self, now_ms: u64) -> f64 {
        (self.spent - now_ms.saturating_sub(self.at_ms) as f64 * self.bytes_per_ms).max(0.0)
    }
}

#[derive(Default)]
pub(crate) struct Accounts(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    accounts: BTreeMap<(Flow, QuotaEntity), Account>,
    sweep_at: usize,
}

impl Accounts {
    /// Gives the milliseconds until the account is out of debt.
    pub fn charge(&self, allowance: Allowance, bytes: usize, now_ms: u64) -> u64 {
        let Ledger { accounts, sweep_at } = &mut *self.0.lock();
        if accounts.len() >= *sweep_at {
            accounts.retain(|_, account| account.spent_at(now_ms) > 0.0);
            *sweep_at = MIN_SWEPT_ACCOUNTS.max(2 * accounts.len());
        }
        let bytes_per_ms = allowance.bytes_per_second as f64 / 1000.0;
        let account = accounts.entry(allowance.account).or_insert(Account { spent: 0.0, at_ms: now_ms, bytes_per_ms });
        *account = Account { spent: account.spent_at(now_ms) + bytes as f64, at_ms: now_ms, bytes_per_ms };
        (account.spent / bytes_per_ms - BURST_MS).max(0.0).ceil() as u64
    }
}

impl Broker {
    /// Mutes a connection for as long as its account is in debt, so that reconnecting gains nothing.
    pub(crate) fn inherit_debt(&self, client: &Client, flow: Flow, client_id: &str) {
        if let Some(allowance) = Allowance::find(&self.image().quotas, flow, client.principal.name(), client_id) {
            let now_ms = self.host.monotonic_ms();
            client.mute.extend_to(now_ms.saturating_add(self.accounts.charge(allowance, 0, now_ms)));
        }
    }
}

/// Until when a connection is not read, on the host's monotonic clock.
#[derive(Debug, Default)]
pub(crate) struct Mute(AtomicU64);

impl Mute {
    pub(crate) fn extend_to(&self, until_ms: u64) {
        self.0.fetch_max(until_ms, Ordering::Relaxed);
    }

    /// Gives each deadline once.
    pub(crate) fn take(&self) -> Option<u64> {
        (self.0.load(Ordering::Relaxed) > 0).then(|| self.0.swap(0, Ordering::Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn party(text: &str) -> Party {
        match text {
            "-" => Party::Absent,
            "*" => Party::Default,
            name => Party::Named(name.into()),
        }
    }

    fn quotas(rows: &[(&str, &str, u64)]) -> Quotas {
        let entity = |user, client_id| QuotaEntity { user: party(user), client_id: party(client_id) };
        rows.iter().map(|&(user, client_id, rate)| (entity(user, client_id), [(Flow::Produce, rate)].into())).collect()
    }

    fn allowance(quotas: &Quotas, user: &str, client_id: &str) -> Allowance {
        Allowance::find(quotas, Flow::Produce, user, client_id).unwrap()
    }

    #[test]
    fn the_most_specific_quota_applies_in_kafkas_order() {
        let order = [
            ("ann", "app"),
            ("ann", "*"),
            ("ann", "-"),
            ("*", "app"),
            ("*", "*"),
            ("*", "-"),
            ("-", "app"),
            ("-", "*"),
        ];
        let rows: Vec<_> =
            order.into_iter().zip(1..).map(|((user, client_id), rate)| (user, client_id, rate)).collect();
        for first in 0..rows.len() {
            assert_eq!(allowance(&quotas(&rows[first..]), "ann", "app").bytes_per_second, rows[first].2);
        }
        assert_eq!(Allowance::find(&quotas(&rows), Flow::Fetch, "ann", "app"), None);
    }

    #[test]
    fn a_users_clients_share_its_quota_and_each_gets_the_default_to_itself() {
        let (accounts, quotas) = (Accounts::default(), quotas(&[("ann", "-", 1000), ("*", "-", 1000)]));
        let charge = |user, client_id| accounts.charge(allowance(&quotas, user, client_id), 1000, 0);
        assert_eq!([charge("ann", "one"), charge("ann", "two")], [0, 1000]);
        assert_eq!([charge("bob", "one"), charge("cy", "one"), charge("bob", "two")], [0, 0, 1000]);
    }

    #[test]
    fn a_client_that_waits_as_told_gets_its_rate_and_idleness_saves_up_one_second() {
        let (accounts, quotas) = (Accounts::default(), quotas(&[("ann", "-", 5000)]));
        let mut now_ms = 0;
        for _ in 0..100 {
            now_ms += accounts.charge(allowance(&quotas, "ann", ""), 1500, now_ms);
        }
        assert_eq!(now_ms, 29_000);
        assert_eq!(accounts.charge(allowance(&quotas, "ann", ""), 10_000, now_ms + 3_600_000), 1000);
    }

    #[test]
    fn ever_new_client_ids_do_not_fill_the_memory_or_cancel_a_debt() {
        let (accounts, quotas) = (Accounts::default(), quotas(&[("-", "*", 1000)]));
        accounts.charge(allowance(&quotas, "ann", "debtor"), 101_000, 0);
        for number in 0..20_000 {
            accounts.charge(allowance(&quotas, "ann", &number.to_string()), 10, number);
        }
        assert!(accounts.0.lock().accounts.len() <= MIN_SWEPT_ACCOUNTS);
        assert_eq!(accounts.charge(allowance(&quotas, "ann", "debtor"), 0, 20_000), 80_000);
    }
}
