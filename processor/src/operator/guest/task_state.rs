//! State that belongs to a task and not to a key, and how a restore deals it out.
//!
//! In the changelog a broadcast entry has its own name, and the first task writes it. A list's entry has the number
//! of tasks and its task's index after the first byte. So what a rescale deletes and what it writes never share a
//! name, and both commit in the first epoch, in any order.

use skidway_plan::OperatorId;
use skidway_plan::guest_entry::{BROADCAST, SPLIT_LIST, UNION_LIST};

use crate::Failure;
use crate::key::take;
use crate::operator::TaskContext;
use crate::operator::keyed::Bucket;
use crate::operator::keyed::order::misfit;
use crate::state::{Changes, Restored};

/// A list's entry ends with its position.
const POSITION_BYTES: usize = 8;

pub(super) struct TaskState {
    pub entries: Bucket,
    operator: OperatorId,
    task: u16,
    tasks: u16,
    /// Entries from another parallelism, by their names in the changelog, which the first task deletes.
    outdated: Vec<Box<[u8]>>,
}

impl TaskState {
    pub fn restore(operator: OperatorId, context: TaskContext<'_>, restored: &Restored) -> Result<Self, Failure> {
        let (task, tasks) = (context.index as u16, context.parallelism as u16);
        let mut state = Self { entries: Bucket::default(), operator, task, tasks, outdated: Vec::new() };
        let (mut dealt, mut turn) = (Vec::new(), 0);
        for (saved, value) in restored.unkeyed(operator) {
            let (kind, mut rest) = match saved {
                [BROADCAST, ..] => {
                    state.entries.restore(saved, value);
                    continue;
                }
                [kind @ (SPLIT_LIST | UNION_LIST), rest @ ..] => (*kind, rest),
                _ => return Err(misfit()),
            };
            let [Some(old_tasks), Some(old_task)] = [(); 2].map(|()| take(&mut rest).map(u16::from_be_bytes)) else {
                return Err(misfit());
            };
            let name = [&[kind], rest].concat();
            if (old_tasks, old_task) == (tasks, task) {
                state.entries.restore(&name, value);
            } else if old_tasks != tasks && task == 0 {
                state.outdated.push(saved.into());
            }
            let is_moved = kind == SPLIT_LIST && old_tasks != tasks;
            if kind == UNION_LIST || (is_moved && turn == task) {
                dealt.push((name, value));
            }
            turn = (turn + u16::from(is_moved)) % tasks;
        }
        while state.entries.pop(&[UNION_LIST]).is_some() {}
        for (name, value) in dealt {
            let list = name.len().checked_sub(POSITION_BYTES).ok_or_else(misfit)?;
            state.entries.push(&name[..list], value, false);
        }
        Ok(state)
    }

    pub fn save(&mut self, changes: &mut Changes) -> Result<(), Failure> {
        let Self { operator, task, tasks, .. } = *self;
        std::mem::take(&mut self.outdated).iter().try_for_each(|name| changes.put_unkeyed(operator, name, None))?;
        self.entries.save(|name, value| match name.split_at(1) {
            ([BROADCAST], _) if task != 0 => Ok(()),
            ([BROADCAST], _) => changes.put_unkeyed(operator, name, value),
            (kind, rest) => {
                changes.put_unkeyed(operator, &[kind, &tasks.to_be_bytes(), &task.to_be_bytes(), rest].concat(), value)
            }
        })
    }
}
