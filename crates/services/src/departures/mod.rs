//! How nodes leave: by a person's word, their cloud's, or their own silence.

mod absence;
mod decommission;
mod impact;
mod notices;

pub use self::absence::partition;
