//! Applies what Puppet, Chef or an import has sent for a node. Inputs can arrive late and out of order.

use chrono::{DateTime, Utc};
use thenward_core::{Error, Result};
use thenward_model::core::event::EventKind;
use thenward_model::executions::task::Task;
use thenward_model::fleet::catalog::CatalogInputs;
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::node::{Refusal, Tool};
use thenward_model::fleet::role::Choice;
use thenward_query::Collector;
use thenward_store::record::{Expiration, Stamp};
use thenward_wire::Envelope;

use super::bounds::{bounded_text, bounded_time};
use super::{NewRun, NodeUpdate, PreparedCatalog, PreparedFacts, PreparedPackages, choice_in};
use crate::collections::record_collection;

/// One change to one node, prepared and ready to be stored.
pub(crate) struct Input {
    pub node: String,
    pub route: Route,
    pub change: Change,
}

/// How an input reached this server.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Route {
    /// A compiler sent it.
    Puppet,
    /// Chef sent it. The node's name is only a claim if the sender used a shared token.
    Chef { is_name_claimed: bool },
    /// The input was imported from another PuppetDB.
    Import,
    /// It happened some time ago, and so makes no events.
    History(Tool),
}

pub(crate) enum Change {
    Facts(Stamp, Box<PreparedFacts>, Option<PreparedPackages>),
    Catalog(Stamp, Box<PreparedCatalog>),
    Run(Box<NewRun>),
    Deactivation(DateTime<Utc>),
    CatalogInputs(CatalogInputs),
    Expiration(Expiration),
    /// A compile for the node has collected exports. The digest identifies the collector's type and condition.
    Collection {
        digest: String,
        collector: Collector,
    },
    /// Something that was sent for the node was turned away, for this reason.
    Refusal(String),
    /// The node's older runs have all been imported.
    HistoryImported,
}

impl Route {
    fn tool(self) -> Tool {
        match self {
            Self::Puppet | Self::Import => Tool::Puppet,
            Self::Chef { .. } => Tool::Chef,
            Self::History(tool) => tool,
        }
    }
}

/// When and by whom a submission was produced. A time that the sender left out is taken to be `now`.
pub(crate) fn stamp_of(envelope: Envelope, now: DateTime<Utc>) -> Stamp {
    Stamp {
        produced_at: bounded_time(envelope.produced_at.unwrap_or(now)),
        received_at: bounded_time(envelope.received_at.unwrap_or(now)),
        environment: bounded_text(envelope.environment),
        producer: bounded_text(envelope.producer),
    }
}

impl NodeUpdate<'_> {
    /// Stores the facts and the list of tasks that our own agent has sent.
    pub async fn put_agent_facts(&mut self, facts: &PreparedFacts, tasks: &[Task]) -> Result<()> {
        self.write.facts_put_agent(self.node.id, &facts.stored, tasks).await?;
        self.needs_placing = true;
        self.record_fact_changes(facts, self.write.now()).await
    }

    pub(crate) async fn apply(&mut self, input: &Input) -> Result<()> {
        let route = input.route;
        self.is_history = matches!(route, Route::History(_));
        if !self.admit_input(input).await? || self.is_preview(input).await? {
            return Ok(());
        }
        if matches!(input.change, Change::Facts(..) | Change::Catalog(..) | Change::Run(_)) {
            self.record_route(route);
        }
        match &input.change {
            Change::Facts(stamp, facts, packages) => self.put_facts(route, stamp, facts, packages.as_ref()).await?,
            Change::Catalog(stamp, catalog) => self.put_catalog(route, stamp, catalog).await?,
            Change::Run(run) => self.add_run(run).await?,
            Change::Deactivation(at) => self.deactivate(*at),
            Change::CatalogInputs(inputs) => self.write.catalog_inputs_put(self.node.id, inputs).await?,
            Change::Expiration(expiration) => {
                if self.record.expiration.as_ref().is_none_or(|stored| stored.said_at <= expiration.said_at) {
                    self.record.expiration = Some(expiration.clone().into());
                }
            }
            Change::Collection { digest, collector } => {
                self.record.collects = true;
                record_collection(self.write, &self.node, digest, collector).await?;
            }
            Change::Refusal(reason) => self.record_refusal(reason),
            Change::HistoryImported => self.record.has_history = true,
        }
        Ok(())
    }

    /// Whether the input is to be applied. For a decommissioned node, only a successor's first facts are.
    async fn admit_input(&mut self, input: &Input) -> Result<bool> {
        let Some(tombstone) = &self.record.tombstone else { return Ok(true) };
        // Only the start of a new run counts, since the last run may still be sending its catalog and its report.
        let starts_new_run = matches!(&input.change, Change::Facts(stamp, ..) if stamp.produced_at > tombstone.at);
        if starts_new_run && self.admit_successor(input.route.tool() == Tool::Puppet).await? {
            return Ok(true);
        }
        if matches!((&input.change, input.route), (Change::Run(_), Route::Puppet | Route::Chef { .. })) {
            self.record_refusal(
                "The node reported a run after it was decommissioned, so its machine may still be running.",
            );
        }
        Ok(false)
    }

    /// Records which tool configures the node, whether it is known only by import, and whether its name is a claim.
    fn record_route(&mut self, route: Route) {
        let is_first_input = self.record.tool.is_none();
        let is_import = matches!(route, Route::Import | Route::History(_));
        self.record.is_imported = is_import && (is_first_input || self.record.is_imported);
        self.record.tool = Some(route.tool());

        let is_name_claimed = route == Route::Chef { is_name_claimed: true } || self.record.image.is_some();
        if self.record.evidence.is_name_claimed != is_name_claimed {
            self.record.evidence.is_name_claimed = is_name_claimed;
            self.needs_placing = true;
        }
    }

    fn record_refusal(&mut self, reason: &str) {
        self.add_event(EventKind::NodeRefused, &format!("had a submission refused. {reason}"));
        self.record.refusal = Some(Box::new(Refusal { at: self.write.now(), reason: reason.to_owned() }));
    }

    /// Whether an input is older than what is stored, whose stamp is `stored`.
    fn is_input_late(&self, route: Route, stamp: &Stamp, stored: Option<&Stamp>) -> bool {
        // Chef's stamp is the start of its run by the node's own clock, so it can be compared only with other runs.
        if matches!(route, Route::Chef { .. }) {
            return self.later_run(stamp.produced_at).is_some();
        }
        self.is_late(stamp.produced_at, stored.map(|stored| stored.produced_at))
    }

    async fn put_facts(
        &mut self,
        route: Route,
        stamp: &Stamp,
        prepared: &PreparedFacts,
        packages: Option<&PreparedPackages>,
    ) -> Result<()> {
        if self.is_input_late(route, stamp, self.record.facts.as_ref()) {
            return Ok(());
        }
        if let Some(packages) = packages {
            self.put_reported_packages(packages).await?;
        }
        let is_from_chef = matches!(route, Route::Chef { .. });
        let now = self.write.now();
        let produced_at = if is_from_chef { now } else { stamp.produced_at };
        self.reactivate(produced_at);
        self.write.facts_put_reported(self.node.id, &prepared.stored).await?;
        self.record_fact_changes(prepared, produced_at.min(now)).await?;
        self.record.facts = (route.tool() == Tool::Puppet).then(|| stamp.clone());
        if stamp.environment.is_some() {
            self.record.reported_environment = stamp.environment.clone();
        }

        let facts = Facts::parse_top_level(&prepared.json).map_err(Error::internal)?;
        self.read_trusted_facts(&facts);
        self.read_patching_fact(&facts).await?;
        if let Some(holder) = &prepared.certificate_name
            && route.tool() == Tool::Puppet
        {
            let is_shared = !holder.eq_ignore_ascii_case(&self.node.name);
            self.set_image(is_shared.then(|| holder.clone()));
        }
        // A node with our agent has the agent's facts as well as these.
        let all_facts = self.record.agent_version.is_none().then_some(&facts);
        self.place(all_facts).await
    }

    /// Takes the role and environment that the compiler saw in the node's certificate.
    fn read_trusted_facts(&mut self, facts: &Facts<'_>) {
        let trusted = facts.get("trusted").unwrap_or_default();
        // Under `puppet apply` a node vouches for itself.
        let is_claimed = trusted.get("authenticated").is_some_and(|how| how != "remote");
        self.record.evidence.is_trust_claimed = is_claimed;
        self.record.evidence.trusted =
            if is_claimed { Choice::default() } else { choice_in(|name| trusted["extensions"][name].as_str()) };
    }

    async fn record_fact_changes(&mut self, facts: &PreparedFacts, at: DateTime<Utc>) -> Result<()> {
        if let Some(instance) = &facts.instance {
            self.set_instance(instance).await?;
        }
        for event in &facts.watched_changes {
            let mut event = event.clone().on_node(&self.node.name);
            self.writer.core.secret_names().hide_in_event(&mut event);
            self.events.push(event);
        }
        if let Some(changes) = &facts.changes {
            self.write.fact_changes_add(self.node.id, at, changes).await?;
        }
        Ok(())
    }

    async fn put_catalog(&mut self, route: Route, stamp: &Stamp, catalog: &PreparedCatalog) -> Result<()> {
        let stored_at = self.record.catalog.as_ref().map(|stored| stored.produced_at);
        if catalog.is_redirection() || self.is_input_late(route, stamp, self.record.catalog.as_ref()) {
            return Ok(());
        }
        let is_changed = !catalog.is_stored(self.record.catalog_hash.as_deref());
        if is_changed && !self.put_catalog_contents(stamp, catalog).await? {
            // The importer leaves out the graph of a catalog that is already stored. Another catalog has arrived since
            // the importer looked, and its next round will see that.
            return Ok(());
        }
        self.reactivate(stamp.produced_at);
        let ends_compile = route != Route::Import && stored_at != Some(stamp.produced_at);
        if self.record.collects && ends_compile && !self.was_previewed_during_run() {
            self.record.collects = self.write.collections_close(self.node.id).await?;
        }
        // PuppetDB's API shows only the catalogs that have a stamp.
        self.record.catalog = (route.tool() == Tool::Puppet).then(|| stamp.clone());
        self.record.catalog_hash = Some(catalog.hash.clone());
        self.record.catalog_header = catalog.header.clone();
        Ok(())
    }
}
