//! The memory that all work in the pool shares.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::Lane;
use super::work::Work;
use crate::{Error, Result};

pub(super) struct Budget {
    limit: usize,
    held: AtomicUsize,
}

/// A share of the memory budget, which is given back when this is dropped.
#[must_use = "the share is given back when this is dropped"]
pub struct Held {
    budget: Arc<Budget>,
    work: Option<Arc<Work>>,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, held: AtomicUsize::default() })
    }

    pub fn held(&self) -> usize {
        self.held.load(Relaxed)
    }
}

impl Held {
    pub(super) fn nothing(budget: Arc<Budget>, work: Option<Arc<Work>>) -> Self {
        Self { budget, work, bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes the share larger or smaller. If the budget has no room, the share stays as it was.
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.bytes {
            return self.grow(bytes - self.bytes);
        }
        self.shrink(self.bytes - bytes);
        Ok(())
    }

    /// Adds to the share.
    pub fn grow(&mut self, more: usize) -> Result<()> {
        let limit = self.limit();
        let add = |held: usize| held.checked_add(more).filter(|sum| *sum <= limit);
        self.budget.held.fetch_update(Relaxed, Relaxed, add).map_err(|_| self.refusal(more))?;
        if let Some(work) = &self.work {
            work.held.fetch_add(more, Relaxed);
        }
        self.bytes += more;
        Ok(())
    }

    /// How much may be held in all for this share to grow. Queries and exports leave the last quarter to pages.
    fn limit(&self) -> usize {
        match self.work.as_ref().map(|work| work.threads.lane) {
            Some(Lane::Compile) => usize::MAX,
            Some(Lane::Query | Lane::Export) => self.budget.limit / 4 * 3,
            Some(Lane::Page) | None => self.budget.limit,
        }
    }

    fn shrink(&mut self, less: usize) {
        self.budget.held.fetch_sub(less, Relaxed);
        if let Some(work) = &self.work {
            work.held.fetch_sub(less, Relaxed);
        }
        self.bytes -= less;
    }

    /// Asking again can help only if the work would fit the budget by itself.
    fn refusal(&self, more: usize) -> Error {
        let mut own = self.bytes;
        if let Some(work) = &self.work {
            work.threads.count_stop();
            own = work.held.load(Relaxed);
        }
        let budget = format!("the memory budget of {} MiB", self.limit() >> 20);
        if own.saturating_add(more) > self.limit() {
            let advice = "Ask for fewer rows or fields, or leave out the sort order. Rows before an offset count too";
            Error::Invalid(format!("The answer needs more than {budget}. {advice}, unless the order is by certname"))
        } else {
            Error::Busy(format!("Other requests hold too much of {budget}. Try again shortly, or ask for less"))
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.shrink(self.bytes);
    }
}
