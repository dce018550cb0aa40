//! What every area uses: events, rights, names, lists and text.

pub mod apply;
pub mod audit;
pub mod clock;
pub mod event;
mod event_kind;
pub mod list;
pub mod name;
pub mod own_secret;
pub mod rights;
pub mod server;
pub mod span;
#[cfg(feature = "check")]
pub mod suggest;
pub mod text;
