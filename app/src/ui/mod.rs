//! The small set of parts that every page is made from.

pub mod icon;
mod layout;
mod query;
mod state;
mod time;

pub use self::layout::*;
pub use self::query::*;
pub use self::state::*;
pub use self::time::*;
