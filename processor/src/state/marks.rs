//! The marks that tasks have written into one changelog partition, and what its store has to say of each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::table::Table;
use crate::shared::Shared;
use crate::{Failure, Host, Threads, block_on};

/// A store is never more than seconds behind, but its disk may be very slow.
const PATIENCE: Duration = Duration::from_secs(300);

type Answers = BTreeMap<u64, Option<Result<Arc<Table>, Failure>>>;

#[derive(Default)]
pub(super) struct Marks(Shared<Answers>);

impl Marks {
    /// A token is random, so that a mark of an earlier attempt or of another node is never taken for it.
    pub fn expect(self: &Arc<Self>, partition: i32) -> Awaited {
        let token = fastrand::u64(..);
        self.0.change(|answers| answers.insert(token, None));
        Awaited { partition, token, marks: self.clone() }
    }

    pub fn are_awaited(&self) -> bool {
        self.0.read(any_open)
    }

    /// Returns once [`Self::are_awaited`] is this.
    pub async fn until_awaited(&self, awaited: bool) {
        self.0.until(|answers| any_open(answers) == awaited).await;
    }

    pub fn is_awaited(&self, token: u64) -> bool {
        self.0.read(|answers| answers.get(&token).is_some_and(Option::is_none))
    }

    /// `table` has everything before the mark.
    pub fn answer(&self, token: u64, table: &Arc<Table>) {
        self.0.change(|answers| {
            answers.entry(token).and_modify(|answer| *answer = Some(Ok(table.clone())));
        });
    }

    pub fn fail(&self, failure: &Failure) {
        let fail = |answer: &mut Option<_>| _ = answer.get_or_insert_with(|| Err(failure.clone()));
        self.0.change(|answers| answers.values_mut().for_each(fail));
    }
}

fn any_open(answers: &Answers) -> bool {
    answers.values().any(Option::is_none)
}

pub(super) struct Awaited {
    pub partition: i32,
    pub token: u64,
    marks: Arc<Marks>,
}

impl Awaited {
    /// The table that has everything before the mark, once there is one.
    pub fn table(&self, waits: bool) -> Result<Option<Arc<Table>>, Failure> {
        if !waits {
            return self.marks.0.read(|answers| answers[&self.token].clone()).transpose();
        }
        let answer = self.marks.0.wait(|answers| answers[&self.token].clone());
        let stuck =
            || Failure::Transient(format!("the local store of changelog partition {} is stuck", self.partition));
        block_on((&Threads as &dyn Host).timeout(PATIENCE, answer)).ok_or_else(stuck)?.map(Some)
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        self.marks.0.change(|answers| answers.remove(&self.token));
    }
}
