//! Tests automation: what starts workflows, what holds them back, and the notifications that are sent.

mod absence;
mod decommission;
#[cfg(feature = "lab")]
mod haproxy;
mod messages;
mod monitoring;
mod notices;
mod proxy;
#[cfg(feature = "lab")]
mod sqs;
mod subscriptions;
mod triggers;
mod webhooks;
