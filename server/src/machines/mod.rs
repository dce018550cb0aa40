//! What provisioning needs from the outside world: the providers, and the queues of their notices.

pub mod providers;
pub mod queues;
