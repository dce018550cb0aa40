//! Paging.

use serde::{Deserialize, Serialize};

pub const DEFAULT_LIMIT: u32 = 100;
pub const MAX_LIMIT: u32 = 1000;

/// One page of a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct List<T> {
    pub items: Vec<T>,
    /// How many items there are on all pages together.
    pub total: u64,
    /// The `cursor` of the next page.
    #[cfg_attr(feature = "openapi", schema(required))]
    pub next: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct Paging {
    /// Items on a page: 100 by default, and cut to 1,000.
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl Paging {
    pub fn first(limit: u32) -> Self {
        Self { limit: Some(limit), cursor: None }
    }

    pub fn at(cursor: Option<String>) -> Self {
        Self { limit: None, cursor }
    }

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
    pub fn whole(items: Vec<T>) -> Self {
        Self { total: items.len() as u64, items, next: None }
    }

    /// Counts one more, and keeps it if there are fewer than `room`.
    pub fn sample(&mut self, room: usize, item: impl FnOnce() -> T) {
        self.total += 1;
        if self.items.len() < room {
            self.items.push(item());
        }
    }

    pub fn map<U>(self, change: impl FnMut(T) -> U) -> List<U> {
        List { items: self.items.into_iter().map(change).collect(), total: self.total, next: self.next }
    }

    /// One page of `all`, with positions for cursors.
    pub fn slice(all: Vec<T>, start: usize, size: u32) -> Self {
        let total = all.len();
        let end = start.saturating_add(size as usize);
        let items = all.into_iter().skip(start).take(size as usize).collect();
        Self { items, total: total as u64, next: (end < total).then(|| end.to_string()) }
    }

    /// Makes a page from up to `size + 1` items: the extra one shows that another page follows.
    pub fn page(mut items: Vec<T>, size: u32, total: u64, cursor: impl Fn(&T) -> String) -> Self {
        let more = items.len() > size as usize;
        items.truncate(size as usize);
        let next = items.last().filter(|_| more).map(cursor);
        Self { items, total, next }
    }
}
