//! Lists that are read one page at a time.

use serde::{Deserialize, Serialize};

/// The number of items on a page, unless the caller asks for another.
pub const DEFAULT_LIMIT: u32 = 100;
/// The largest number of items on a page.
pub const MAX_LIMIT: u32 = 1000;

/// One page of a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct List<T> {
    pub items: Vec<T>,
    /// How many items there are on all pages together.
    pub total: u64,
    /// The `cursor` with which to ask for the next page. Null if there is no further page to ask for.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub next: Option<String>,
}

/// Which page of a list to return.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct Paging {
    /// The number of items on a page. The default is 100, and anything over 1,000 counts as 1,000.
    pub limit: Option<u32>,
    /// The `next` of the previous page.
    pub cursor: Option<String>,
}

impl Paging {
    /// Asks for the first `limit` items.
    pub fn first(limit: u32) -> Self {
        Self { limit: Some(limit), cursor: None }
    }

    /// Asks for a page of the default size, starting at `cursor`.
    pub fn at(cursor: Option<String>) -> Self {
        Self { limit: None, cursor }
    }

    /// Returns the number of items to put on the page.
    pub fn size(&self) -> u32 {
        self.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT)
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self::whole(Vec::new())
    }
}

impl<T> List<T> {
    /// Makes a list that has all its items on one page.
    pub fn whole(items: Vec<T>) -> Self {
        Self { total: items.len() as u64, items, next: None }
    }

    /// Adds one to the total, and keeps the item only if the list holds fewer than `capacity` items.
    pub fn sample(&mut self, capacity: usize, item: impl FnOnce() -> T) {
        self.total += 1;
        if self.items.len() < capacity {
            self.items.push(item());
        }
    }

    pub fn map<U>(self, change: impl FnMut(T) -> U) -> List<U> {
        List { items: self.items.into_iter().map(change).collect(), total: self.total, next: self.next }
    }

    /// Makes the page of `all` that begins at index `start`. The cursor of the next page is its index.
    pub fn slice(all: Vec<T>, start: usize, size: u32) -> Self {
        let total = all.len();
        let end = start.saturating_add(size as usize);
        let items = all.into_iter().skip(start).take(size as usize).collect();
        Self { items, total: total as u64, next: (end < total).then(|| end.to_string()) }
    }

    /// Makes a page from up to `size + 1` items. The extra item is dropped, and only shows that another page follows.
    pub fn page(mut items: Vec<T>, size: u32, total: u64, cursor: impl Fn(&T) -> String) -> Self {
        let has_more = items.len() > size as usize;
        items.truncate(size as usize);
        let next = items.last().filter(|_| has_more).map(cursor);
        Self { items, total, next }
    }
}
