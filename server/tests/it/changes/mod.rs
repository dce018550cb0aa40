//! Shipping a change of code: pushes from Git, impacts and rollouts.

mod pushes;
#[cfg(feature = "lab")]
mod shipping;
