//! The small set of parts that every page is made from.

mod chart;
mod days;
mod filters;
mod form;
pub mod graph;
mod inputs;
mod layout;
mod links;
mod state;
mod table;
mod time;

pub use self::chart::*;
pub use self::filters::*;
pub use self::form::*;
pub use self::inputs::*;
pub use self::layout::*;
pub use self::links::*;
pub use self::state::*;
pub use self::table::*;
pub use self::time::*;
