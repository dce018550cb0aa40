//! Reads the cursor of a paged list.

use thenward_model::core::list::Paging;

use crate::{Error, Result};

/// For a list whose cursor is a row's id: that id, and the size of the page.
pub fn numbered_page(paging: &Paging) -> Result<(Option<i64>, u32)> {
    let cursor = paging.cursor.as_deref().filter(|cursor| !cursor.is_empty());
    let id = cursor.map(str::parse).transpose().map_err(|_| Error::bad_cursor())?;
    Ok((id, paging.size()))
}

/// For a list whose cursor is a position: that position, and the size of the page.
pub fn sliced_page(paging: &Paging) -> Result<(usize, u32)> {
    let (start, size) = numbered_page(paging)?;
    let start = start.unwrap_or(0).try_into().map_err(|_| Error::bad_cursor())?;
    Ok((start, size))
}
