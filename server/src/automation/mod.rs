//! What the automation area needs from the outside world.

pub mod http_sender;
pub mod mail_sender;
