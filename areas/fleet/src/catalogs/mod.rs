//! How catalogs are stored and shared.
//!
//! Each resource and each edge is an *entry* of a *block*, and a catalog is a set of entries. A catalog that arrives
//! makes new blocks only of the entries that no present catalog has (`split`). The [`CatalogIndex`] keeps a summary of
//! each block in memory, by which a query's [`Screen`] rules out most entries before their [`Bodies`] are read.

mod block;
mod bodies;
mod conversion;
mod index;
mod places;
mod reading;
mod screen;
mod selecting;
mod split;
mod terms;

pub(crate) use self::block::Block;
pub use self::block::read_resources;
pub(crate) use self::bodies::{Bodies, OwnNames};
pub(crate) use self::conversion::convert_catalogs;
pub(crate) use self::index::{CatalogIndex, IndexedCatalog, IndexedPart};
pub use self::reading::{CatalogClasses, ResourceHashes};
pub(crate) use self::screen::Screen;
pub(crate) use self::selecting::{passing_entries, read_blocks};
pub(crate) use self::split::Splitter;
