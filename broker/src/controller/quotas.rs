//! Setting and removing quotas.

use super::Draft;
use crate::metadata::{Flow, QuotaEntity, Record};

impl Draft<'_> {
    /// An edit without a rate removes that quota.
    pub(super) fn alter_quotas(&mut self, entity: QuotaEntity, edits: Vec<(Flow, Option<u64>)>) {
        let old = self.image.quotas.get(&entity).cloned().unwrap_or_default();
        let mut rates = old.clone();
        for (flow, rate) in edits {
            rates.remove(&flow);
            rates.extend(rate.map(|rate| (flow, rate)));
        }
        if rates != old {
            self.record(Record::Quotas(entity, rates));
        }
    }
}
