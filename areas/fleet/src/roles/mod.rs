//! Roles and traits: reading and editing them, classifying nodes by them, and pinning a node to a role.

mod classification;
mod draft;
mod edit;
mod missing_classes;
mod plan;
mod secrets;
mod traits;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;
use thenward_core::{Actor, Core, Error, Precondition, Result, version_of};
use thenward_model::core::audit::Change;
use thenward_model::core::event::EventKind;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::node::NodeDetail;
use thenward_model::fleet::role::{BASE, Choice, RoleStatus, Roles as Definitions};
use thenward_model::fleet::role_rules::RoleRules;

pub use self::draft::RoleDraft;
pub use self::edit::{EditChecks, RoleEdit};
use crate::{CertificateChecks, NodeIndex, NodeWriter, Nodes, PuppetServer, SelectorAdvisor};

/// The use cases for roles.
pub struct Roles {
    core: Arc<Core>,
    index: Arc<NodeIndex>,
    node_writer: Arc<NodeWriter>,
    certificates: Arc<dyn CertificateChecks>,
    advisor: Arc<SelectorAdvisor>,
    nodes: Arc<Nodes>,
    puppet_server: Option<Arc<dyn PuppetServer>>,
}

impl Roles {
    pub(crate) fn new(
        core: Arc<Core>,
        index: Arc<NodeIndex>,
        node_writer: Arc<NodeWriter>,
        certificates: Arc<dyn CertificateChecks>,
        advisor: Arc<SelectorAdvisor>,
        nodes: Arc<Nodes>,
        puppet_server: Option<Arc<dyn PuppetServer>>,
    ) -> Arc<Self> {
        Arc::new(Self { core, index, node_writer, certificates, advisor, nodes, puppet_server })
    }

    /// Lists the roles in order of name, including any that nodes have and nobody has defined.
    ///
    /// The base role counts every node. A user who is limited to some nodes sees only those nodes' roles.
    pub async fn roles(&self, actor: &Actor) -> Result<Vec<RoleStatus>> {
        let rules = self.node_writer.role_rules().await?;
        let snapshot = self.index.snapshot_for(actor).await?;
        let defined = rules.roles().keys().map(String::as_str).chain([BASE]);
        let mut statuses: BTreeMap<_, _> = defined.map(|name| (name, RoleStatus::default())).collect();
        for row in snapshot.active() {
            let placement = &row.record.placement;
            for role in placement.role.as_deref().into_iter().chain([BASE]) {
                let status = statuses.entry(role).or_default();
                *status.states.entry(row.node.state).or_default() += 1;
                if let Some(source) = placement.source {
                    *status.sources.entry(source).or_default() += 1;
                }
            }
            for role in &placement.conflict {
                statuses.entry(role).or_default().conflicts += 1;
            }
        }
        if actor.own_nodes().is_some() {
            statuses.retain(|_, status| !status.states.is_empty());
        }
        let describe = |(name, counts): (&str, RoleStatus)| RoleStatus {
            name: name.to_owned(),
            definition: rules.roles().get(name).cloned(),
            gives: rules.settings_of(name),
            ..counts
        };
        let mut roles: Vec<_> = statuses.into_iter().map(describe).collect();
        drop(snapshot);
        if let Some(names) = self.core.hidden_from(actor) {
            for role in &mut roles {
                let tested = rules.facts_tested_by(&role.name);
                names.hide_in_role_status(role, tested);
            }
        }
        Ok(roles)
    }

    pub async fn role(&self, actor: &Actor, name: &str) -> Result<RoleStatus> {
        let roles = self.roles(actor).await?;
        roles.into_iter().find(|role| role.name == name).ok_or_else(|| Error::no_such("role", name))
    }

    /// Gives every role's definition as YAML, in the form that [`RoleEdit::read_all`] reads. The version of all the
    /// roles together is the version of this text.
    ///
    /// An actor who may not read output gets placeholders for secrets, and such a file cannot be imported.
    pub async fn export_roles(&self, actor: &Actor) -> Result<String> {
        actor.require(Permission::Read)?;
        let rules = self.node_writer.role_rules().await?;
        Ok(as_yaml(&self.as_seen_by(actor, &rules)))
    }

    /// Pins a node to a role, an environment or both. An empty choice removes the pin.
    pub async fn pin_node(
        &self,
        actor: &Actor,
        name: &str,
        pin: Choice,
        expected: &Precondition,
    ) -> Result<NodeDetail> {
        let who = actor.require(Permission::Administer)?;
        thenward_pki::policy::check_grant(&pin).map_err(Error::Invalid)?;
        let name = self.index.find_node(actor, name).await?.node.name;

        let mut write = self.core.write_for(actor).await?;
        let mut update = self.node_writer.open(&mut write, &name).await?;
        expected.check("pin of", &name, pin_version(&update.record.evidence.pin).as_deref())?;
        let parts: Vec<_> = pin.role.iter().chain(&pin.environment).map(String::as_str).collect();
        let target = parts.join(" in ");
        if target.is_empty() {
            update.add_event(EventKind::NodeUnpinned, "is no longer pinned");
        } else {
            update.add_event(EventKind::NodePinned, &format!("is pinned to {target}"));
        }
        let change = Change::new(&name, &update.record.evidence.pin, &pin);
        update.pin(pin);
        let mut events = update.save().await?;
        if let Some(pin_event) = events.first_mut() {
            pin_event.change = Some(change.into());
        }
        write.events_append(Some(who), events).await?;
        write.commit().await?;
        self.nodes.node(actor, &name).await
    }

    /// Gives the definitions, with their secrets hidden unless the actor may read them.
    fn as_seen_by(&self, actor: &Actor, rules: &RoleRules) -> Definitions {
        let mut roles = rules.roles().clone();
        if let Some(names) = self.core.hidden_from(actor) {
            for (name, role) in &mut roles {
                names.hide_in_role(role, rules.facts_tested_by(name));
            }
        }
        roles
    }
}

/// Returns the version of a node's pin, or `None` if the node is not pinned.
pub fn pin_version(pin: &Choice) -> Option<String> {
    (!pin.is_empty()).then(|| version_of(pin))
}

fn as_yaml(roles: &Definitions) -> String {
    thenward_wire::yaml::write(&json!(roles))
}
