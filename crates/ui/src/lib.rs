//! What the server's pages and the browser's editor share: icons, the drawing of a workflow, and the editor's requests.
//!
//! This crate knows no template language and no I/O.

pub mod editor;
pub mod icon;
pub mod layout;
pub mod summary;
