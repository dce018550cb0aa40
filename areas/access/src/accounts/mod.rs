//! What an admin does with accounts, which are [`users`] and API [`tokens`], and [`advice`] on their limits.

mod advice;
mod tokens;
mod users;

use std::sync::Arc;

use thenward_core::Core;

/// The use cases for managing users and API tokens.
pub struct Accounts {
    core: Arc<Core>,
    url: String,
}

impl Accounts {
    /// `url` is where people reach the pages. The links for choosing a password start with it.
    pub fn new(core: Arc<Core>, url: String) -> Arc<Self> {
        Arc::new(Self { core, url })
    }
}
