//! SSH, providers, groups and healing.

mod clouds;
#[cfg(false)]
mod ec2;
mod groups;
mod healing;
#[cfg(false)]
mod ssh;
#[cfg(false)]
mod stack;
mod stand_ins;
mod steps;
