//! Who may use Thenward, and the record of what they have changed.
//!
//! An admin manages users and API tokens through [`Accounts`]. [`Sessions`] has the ways to sign in, and turns a
//! session's [`Ticket`] or a token into the actor that every other use case takes. [`Audit`] reads the audit log.
//!
//! This crate knows no HTTP, no cookies, no OIDC protocol and no other area.

mod accounts;
mod audit;
mod password;
mod rights;
mod sessions;
mod user_changes;

pub use self::accounts::Accounts;
pub use self::audit::Audit;
pub use self::rights::check_rights;
pub use self::sessions::{OidcIdentity, Sessions, Ticket};
