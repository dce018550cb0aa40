//! What an admin does with accounts, which are [`users`] and API [`tokens`], [`advice`] on their limits, and what
//! is [`owned`] by them.

mod advice;
mod owned;
mod tokens;
mod users;

use std::sync::Arc;

use thenward_core::Core;

pub use self::owned::OwnedCounts;
use crate::Ownership;

/// The use cases for managing users and API tokens.
pub struct Accounts {
    core: Arc<Core>,
    ownership: Arc<Ownership>,
    url: String,
}

impl Accounts {
    /// `url` is where people reach the pages. The links for choosing a password start with it.
    pub fn new(core: Arc<Core>, ownership: Arc<Ownership>, url: String) -> Arc<Self> {
        Arc::new(Self { core, ownership, url })
    }
}
