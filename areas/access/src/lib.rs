//! Who may use Thenward, and the record of what they have changed.
//!
//! An admin manages users and API tokens through [`Accounts`]. [`Sessions`] has the ways to sign in, and turns a
//! session's [`Ticket`] or a token into the actor that every other use case takes. [`Audit`] reads the audit log.
//! [`Ownership`] ends or pauses what an account owns when the account loses its rights.
//!
//! This crate knows no HTTP, no cookies, neither LDAP's nor OIDC's protocol, and no other area.

mod accounts;
mod audit;
mod ownership;
mod password;
mod refusals;
mod rights;
mod sessions;
mod user_changes;

pub use self::accounts::{Accounts, OwnedCounts};
pub use self::audit::Audit;
pub use self::ownership::{Ownership, version_of_nothing};
pub use self::refusals::{Presented, RefusedRequest};
pub use self::rights::check_rights;
pub use self::sessions::{
    Directory, DirectoryRefusal, ExternalIdentity, GroupCheckTask, OidcProvider, SESSION_LIFETIME, SignInSettings,
    Standing,
};
pub use self::sessions::{RestoreLink, Sessions, Ticket, new_restore_link};
