//! The workflows that can be started without being saved. A start narrows them to some nodes with `only`.

pub mod inputs;
pub mod options;
pub mod patch;

use thenward_core::Result;
use thenward_store::Db;

/// This workflow removes whatever it is pointed at, so a start must say how many nodes that is.
pub const DECOMMISSION: &str = "decommission";
pub const COMMAND: &str = "command";
pub const TASK: &str = "task";
pub const SERVICE: &str = "service";
pub const PATCH: &str = "patch";
pub const ROLLOUT: &str = "rollout";
/// These do whatever they are given, so a blank `only` must not stand for every node.
pub const AD_HOC: [&str; 4] = [COMMAND, TASK, SERVICE, PATCH];

/// The text of the built-in workflow of that name, if there is one.
pub fn source(name: &str) -> Option<&'static str> {
    Some(match name {
        "converge" => include_str!("converge.yaml"),
        COMMAND => include_str!("command.yaml"),
        TASK => include_str!("task.yaml"),
        SERVICE => include_str!("service.yaml"),
        PATCH => include_str!("patch.yaml"),
        ROLLOUT => include_str!("rollout.yaml"),
        "unpin" => include_str!("unpin.yaml"),
        "disable" => include_str!("disable.yaml"),
        "enable" => include_str!("enable.yaml"),
        "renew" => include_str!("renew.yaml"),
        "refresh-crl" => include_str!("refresh-crl.yaml"),
        DECOMMISSION => include_str!("decommission.yaml"),
        _ => return None,
    })
}

/// Whether a name is a built-in workflow's, or that of the executions which a subscription, a group or a check starts.
pub async fn has_name(db: &mut Db, name: &str) -> Result<bool> {
    Ok(match name.split_once('-') {
        Some(("scale", group)) => db.group(group).await?.is_some(),
        Some(("heal", check)) => db.check(check).await?.is_some(),
        _ => name == "subscription" || source(name).is_some(),
    })
}
