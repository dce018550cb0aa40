//! What starts by itself, what holds it back, and what is sent out.

mod absence;
mod decommission;
#[cfg(false)]
mod haproxy;
mod monitoring;
mod notices;
#[cfg(false)]
mod sqs;
mod subscriptions;
mod triggers;
mod webhooks;
