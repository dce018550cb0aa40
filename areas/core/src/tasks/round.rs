//! Lets a task's round go on after one of its items has failed.

use crate::{Error, Result};

/// The errors of one round. The first becomes the round's result, and the others are logged.
#[derive(Default)]
pub struct RoundErrors {
    first: Option<Error>,
}

impl RoundErrors {
    /// Gives the value of a result that succeeded, and records the error of one that failed.
    pub fn record<T>(&mut self, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => return Some(value),
            Err(error) if self.first.is_some() => error.log_always(),
            Err(error) => self.first = Some(error),
        }
        None
    }

    pub fn into_result(self) -> Result<()> {
        self.first.map_or(Ok(()), Err)
    }
}
