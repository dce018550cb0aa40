//! The updates that wait on nodes, and whether a node needs a reboot.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::core::list::List;
use crate::core::text::shorten;
use crate::fleet::package::MAX_FIELD_BYTES;

/// The most pending updates, and the most held packages, that one node may list.
pub const MAX_UPDATES: usize = 5000;
/// The facts of the module os_patching and of Puppet Enterprise's copy of it.
pub const PATCHING_FACTS: [&str; 2] = ["os_patching", "pe_patch"];
const MAX_PROBLEM_CHARS: usize = 1000;
/// os_patching gives this warning, and an empty list, until it has first looked for updates.
const NO_LIST_WARNING: &str = "update_file";

/// What a node says of its updates.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UpdateReport {
    /// The node's updates, unless it could not list them.
    pub list: Option<UpdateList>,
    pub needs_reboot: Option<bool>,
    /// When the package manager last fetched its repositories' lists, by the node's clock.
    pub refreshed_at: Option<DateTime<Utc>>,
    /// Why the updates could not be listed, or why the list may be wrong.
    pub problem: Option<String>,
}

/// The pending updates and the held packages of one node, each in order of name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct UpdateList {
    /// The updates of packages that are not held.
    pub pending: Vec<PendingUpdate>,
    /// The names of the packages that the node holds at their versions.
    pub held: Vec<String>,
}

/// A newer version of an installed package.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PendingUpdate {
    pub name: String,
    /// The version that would be installed. The fact `os_patching` gives none.
    pub version: Option<String>,
    pub is_security: bool,
}

words! {
    /// The source of a node's list of updates: Thenward's `agent`, which includes SSH, or the `fact` of os_patching.
    pub enum UpdateSource { Agent, Fact }
}

/// The counts of a node's updates, and when they were last refreshed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct UpdateSummary {
    /// The number of pending updates. It is null if the node has never been able to list them.
    pub pending: Option<u32>,
    /// How many of the pending updates are for security.
    pub security: Option<u32>,
    /// The number of held packages.
    pub held: u32,
    pub needs_reboot: Option<bool>,
    /// When the package manager last fetched its repositories' lists. The fact `os_patching` does not say.
    pub refreshed_at: Option<DateTime<Utc>>,
    /// When the node last reported its updates.
    pub reported_at: DateTime<Utc>,
    pub source: UpdateSource,
    /// Why the last attempt to list the updates failed. The counts are then from the last successful attempt.
    pub problem: Option<String>,
}

/// All that is known of one node's updates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeUpdates {
    /// Null if the node has never reported on its updates.
    pub summary: Option<UpdateSummary>,
    #[serde(flatten)]
    pub list: UpdateList,
}

/// The updates of some nodes, summed up.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FleetUpdates {
    pub all: UpdateCounts,
    /// The counts for each role, in order of name.
    pub roles: Vec<RoleUpdates>,
    /// The packages that have an update or are held. Those with security updates on the most nodes come first.
    pub packages: List<PackageUpdates>,
}

/// How many nodes are in each condition.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct UpdateCounts {
    pub nodes: u64,
    pub with_updates: u64,
    pub with_security_updates: u64,
    pub needing_reboot: u64,
    /// The nodes whose updates are not known.
    pub unknown: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RoleUpdates {
    pub role: Option<String>,
    #[serde(flatten)]
    pub counts: UpdateCounts,
}

/// One package's updates across some nodes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PackageUpdates {
    pub name: String,
    /// The versions that would be installed.
    pub versions: std::collections::BTreeSet<String>,
    /// The number of nodes on which an update is pending.
    pub nodes: u64,
    /// On how many of those nodes it is a security update.
    pub security: u64,
    /// The number of nodes that hold the package.
    pub held: u64,
}

words! {
    /// What a package's state on a node must be: it has a `pending` update, a `security` update, or is `held`.
    #[derive(Default)]
    pub enum UpdateState { #[default] Pending, Security, Held }
}

impl UpdateReport {
    /// Reads the value of one of the [`PATCHING_FACTS`]. The answer is `None` if the value has another form.
    pub fn from_fact(fact: &Value) -> Option<Self> {
        let names = |key: &str| -> Vec<String> {
            let items = fact[key].as_array().into_iter().flatten();
            items.filter_map(Value::as_str).map(|name| name.trim().to_owned()).collect()
        };
        fact["package_updates"].as_array()?;
        let security = names("security_package_updates");
        let update = |name: String| PendingUpdate { is_security: security.contains(&name), name, version: None };
        let pending = names("package_updates").into_iter().chain(security.clone()).map(update).collect();
        let warnings = &fact["warnings"];
        let list = warnings[NO_LIST_WARNING].is_null().then(|| UpdateList { pending, held: names("pinned_packages") });
        let problem = [NO_LIST_WARNING, "update_file_time"].into_iter().find_map(|key| warnings[key].as_str());
        let needs_reboot = fact["reboots"]["reboot_required"].as_bool();
        Some(Self { list, needs_reboot, refreshed_at: None, problem: problem.map(str::to_owned) })
    }

    /// Sorts the report's lists, and leaves out repeats and the updates of held packages.
    ///
    /// A list that is past a limit is replaced by a problem that says so.
    pub fn checked(mut self) -> Self {
        if let Some(why) = self.list.as_mut().and_then(|list| list.tidy().err()) {
            self.list = None;
            self.problem = Some(why);
        }
        Self { problem: self.problem.map(|why| shorten(&why, MAX_PROBLEM_CHARS)), ..self }
    }
}

impl UpdateList {
    pub fn has(&self, package: &str, state: UpdateState) -> bool {
        let update = self.pending.iter().find(|update| update.name == package);
        match state {
            UpdateState::Pending => update.is_some(),
            UpdateState::Security => update.is_some_and(|update| update.is_security),
            UpdateState::Held => self.held.iter().any(|name| name == package),
        }
    }

    fn tidy(&mut self) -> Result<(), String> {
        let Self { pending, held } = self;
        held.sort_unstable();
        held.dedup();
        pending.sort_by(|one, other| one.name.cmp(&other.name).then(other.is_security.cmp(&one.is_security)));
        pending.dedup_by(|next, first| next.name == first.name);
        pending.retain(|update| held.binary_search(&update.name).is_err());
        if pending.len().max(held.len()) > MAX_UPDATES {
            return Err(format!("The node lists more than {MAX_UPDATES} updates or held packages"));
        }
        let of_updates = pending.iter().flat_map(|update| [Some(&update.name), update.version.as_ref()]).flatten();
        if of_updates.chain(held.iter()).any(|text| text.len() > MAX_FIELD_BYTES) {
            return Err(format!("The node lists a name or a version of more than {MAX_FIELD_BYTES} bytes"));
        }
        Ok(())
    }
}

impl UpdateCounts {
    pub fn add(&mut self, node: Option<&UpdateSummary>) {
        let pending = node.and_then(|summary| summary.pending);
        self.nodes += 1;
        self.with_updates += u64::from(pending > Some(0));
        self.with_security_updates += u64::from(node.and_then(|summary| summary.security) > Some(0));
        self.needing_reboot += u64::from(node.is_some_and(|summary| summary.needs_reboot == Some(true)));
        self.unknown += u64::from(pending.is_none());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_fact_gives_updates_without_those_of_pinned_packages() {
        let fact = json!({
            "package_updates": ["vim", "curl", "nginx"],
            "security_package_updates": ["curl"],
            "pinned_packages": ["nginx"],
            "reboots": { "reboot_required": "unknown" },
        });
        let report = UpdateReport::from_fact(&fact).unwrap().checked();
        let list = report.list.unwrap();
        let pending: Vec<_> = list.pending.iter().map(|update| (update.name.as_str(), update.is_security)).collect();
        assert_eq!(pending, [("curl", true), ("vim", false)]);
        assert_eq!(report.needs_reboot, None);
    }

    #[test]
    fn a_node_that_has_never_looked_is_not_up_to_date() {
        let fact = json!({ "package_updates": [], "warnings": { "update_file": "Not found" } });
        let report = UpdateReport::from_fact(&fact).unwrap();
        assert_eq!((report.list, report.problem), (None, Some("Not found".into())));
        assert_eq!(UpdateReport::from_fact(&json!("some text")), None);
    }

    #[test]
    fn a_list_past_its_limit_becomes_a_problem() {
        let list = UpdateList { held: (0..=MAX_UPDATES).map(|number| number.to_string()).collect(), pending: vec![] };
        let report = UpdateReport { list: Some(list), ..UpdateReport::default() }.checked();
        assert_eq!(report.problem.unwrap(), "The node lists more than 5000 updates or held packages");
    }
}
