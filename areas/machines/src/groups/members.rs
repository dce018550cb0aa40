//! Which of a role's machines are members of its group. A new machine that has failed the group's `ready` is none.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::Result;
use thenward_store::{Db, GroupRow};

/// A machine is removed for a failed `ready` only this soon after. Later it is checked again, since it may have served
/// well meanwhile.
const VERDICT_LIFETIME: TimeDelta = TimeDelta::hours(1);

/// The machines of a group's role and provider.
#[derive(Debug, PartialEq)]
pub(crate) struct Members {
    /// The members, oldest first, with those that are on their way.
    pub names: Vec<String>,
    /// The members that a failed change left, and that have not been converged and found ready since.
    pub unproven: Vec<String>,
    /// The new machines that have failed `ready`, and are to be destroyed.
    pub unready: Vec<String>,
}

impl Members {
    pub async fn read(db: &mut Db, row: &GroupRow, now: DateTime<Utc>) -> Result<Self> {
        let provider = &row.definition.provider;
        let role = &row.definition.role;
        let mut members =
            Self { names: db.machines_alive(provider, role).await?, unproven: Vec::new(), unready: Vec::new() };
        for machine in db.machines_unproven(provider, role).await? {
            if row.definition.ready.is_some() && machine.failed_ready_at.is_some_and(|at| now < at + VERDICT_LIFETIME) {
                members.names.retain(|name| *name != machine.name);
                members.unready.push(machine.name);
            } else {
                members.unproven.push(machine.name);
            }
        }
        Ok(members)
    }

    pub fn size(&self) -> u32 {
        self.names.len() as u32
    }
}
