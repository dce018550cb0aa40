//! SSH, providers, groups and healing.

mod clouds;
#[cfg(feature = "lab")]
mod ec2;
mod groups;
mod healing;
#[cfg(feature = "lab")]
mod ssh;
#[cfg(feature = "lab")]
mod stack;
mod stand_ins;
mod steps;
