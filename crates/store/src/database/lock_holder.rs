//! Checks the rule that a transaction reads its own writes.
//!
//! A read from the pool shows only what has been committed, and so does the index of nodes, which follows the pool. A
//! task that made such a read while it held the writer lock would miss its own changes. In debug builds, and so in
//! every test, that read panics.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::task;

/// Which of this process's tasks holds the writer lock, if any does.
#[derive(Clone, Default)]
pub(crate) struct LockHolder(Arc<Mutex<Option<task::Id>>>);

/// Marks a task as the holder until it is dropped.
pub(crate) struct Holding {
    holder: LockHolder,
    task: Option<task::Id>,
}

impl LockHolder {
    pub fn mark_current_task(&self) -> Holding {
        let task = task::try_id();
        *self.lock() = task;
        Holding { holder: self.clone(), task }
    }

    pub fn assert_not_current_task(&self) {
        debug_assert!(
            task::try_id().is_none_or(|current| *self.lock() != Some(current)),
            "a task that holds the writer lock must read through its transaction"
        );
    }

    fn lock(&self) -> MutexGuard<'_, Option<task::Id>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        self.holder.lock().take_if(|marked| Some(*marked) == self.task);
    }
}
