//! The small set of parts that every page is made from.

mod chart;
pub mod icon;
mod layout;
mod query;
mod redraw;
mod search;
mod state;
mod time;

pub use self::chart::*;
pub use self::layout::*;
pub use self::query::*;
pub use self::redraw::*;
pub use self::search::*;
pub use self::state::*;
pub use self::time::*;
