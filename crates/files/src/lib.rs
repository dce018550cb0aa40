//! The handling of text and files that the agent and the server share.
//!
//! Bytes become text once, where they enter the program, through [`decode`], [`decode_lossy`] or [`read_text`]. Code
//! further in never sees a byte-order mark or UTF-16. [`replace`] writes a file whole or not at all, and [`key_value`]
//! reads files such as `/etc/os-release`. This crate knows nothing of Thenward's model.

mod atomic;
pub mod key_value;
mod text;

pub use self::atomic::{persist, replace, replace_keeping_access, sync_parent};
pub use self::text::{NotText, decode, decode_lossy, read_text, without_bom};
