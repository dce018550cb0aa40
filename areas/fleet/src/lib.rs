//! To be moved here.
