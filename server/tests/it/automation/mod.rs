//! What starts by itself, what holds it back, and what is sent out.

mod absence;
mod decommission;
#[cfg(feature = "lab")]
mod haproxy;
mod monitoring;
mod notices;
#[cfg(feature = "lab")]
mod sqs;
mod subscriptions;
mod triggers;
mod webhooks;
