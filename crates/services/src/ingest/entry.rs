//! One node, open for changes under the writer lock.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::ca::certificate::CertificateState;
use thenward_model::core::event::{NewEvent, Subject};
use thenward_model::core::text::shorten;
use thenward_model::executions::task::Task;
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::node::{Node, Refusal, Tool};
use thenward_model::fleet::role::{Choice, Placement};
use thenward_store::record::{Record, Stamp};
use thenward_store::{NodeRow, Write};

use super::Route;
use super::prepare::{Change, Input, PreparedCatalog, PreparedFacts};
use crate::automation::Listeners;
use crate::{Error, Result, Services};

const EFFECTS_OF_RUNS: [&str; 6] = ["run.*", "resource.*", "fact.*", "exports.*", "node.joined", "node.role_changed"];

pub struct Entry<'a> {
    services: &'a Services,
    pub write: &'a mut Write,
    /// As it was when it was opened.
    pub node: Node,
    pub record: Record,
    pub(super) events: Vec<NewEvent>,
    pub(super) was_active: bool,
    /// Those that were stored before its catalog was replaced.
    pub(super) earlier_exports: Option<Vec<i64>>,
    is_new: bool,
    is_placed: bool,
    is_quiet: bool,
}

impl<'a> Entry<'a> {
    /// Creates the node if it is new.
    pub async fn open(services: &'a Services, write: &'a mut Write, name: &str) -> Result<Self> {
        if let Some(row) = write.node_named(name).await? {
            return Ok(Self::of(services, write, row));
        }
        let row = write.node_create(name).await?;
        let mut entry = Self { is_new: true, is_placed: false, ..Self::of(services, write, row) };
        entry.tell("seen", "made its first contact");
        entry.read_certificate().await?;
        Ok(entry)
    }

    pub fn of(services: &'a Services, write: &'a mut Write, NodeRow { node, record }: NodeRow) -> Self {
        let was_active = record.deactivated_at.is_none();
        Self {
            services,
            write,
            node,
            record,
            events: Vec::new(),
            was_active,
            earlier_exports: None,
            is_new: false,
            is_placed: true,
            is_quiet: false,
        }
    }

    /// Gives the events, for the caller to append.
    pub async fn save(mut self) -> Result<Vec<NewEvent>> {
        if !self.is_placed {
            self.place(None).await?;
        }
        self.write.node_save(self.node.id, &self.record).await?;
        if self.is_quiet {
            return Ok(Vec::new());
        }
        self.tell_export_changes().await?;
        self.credit_job().await?;
        let role = self.record.placement.role;
        Ok(self.events.into_iter().map(|event| event.with("role", role.clone())).collect())
    }

    pub(super) async fn listeners(&mut self) -> Result<Arc<Listeners>> {
        let revision = self.write.definitions_revision_at_start();
        self.services.listeners_at(self.write, revision).await
    }

    /// What a run does while a job holds its node is that job's doing.
    async fn credit_job(&mut self) -> Result<()> {
        let is_a_run_s = |event: &&mut NewEvent| EFFECTS_OF_RUNS.iter().any(|pattern| event.kind.matches(pattern));
        let effects: Vec<_> =
            self.events.iter_mut().filter(is_a_run_s).filter(|event| event.execution.is_none()).collect();
        if !effects.is_empty() && self.record.agent_version.is_some() {
            let holder = self.write.holder_of(self.node.id).await?;
            effects.into_iter().for_each(|event| event.execution = holder);
        }
        Ok(())
    }

    pub fn tell(&mut self, what: &str, predicate: &str) {
        let name = &self.node.name;
        self.events.push(NewEvent::of(Subject::Node, what, format!("{name} {predicate}")).on_node(name));
    }

    /// Takes the role and environment in the certificate that our CA holds for this name, if any.
    pub async fn read_certificate(&mut self) -> Result<()> {
        let signed = self.write.certificate_named(&self.node.name, CertificateState::Signed).await?;
        let extensions = signed.map(|certificate| certificate.claims.extensions).unwrap_or_default();
        self.record.evidence.issued = choice_in(|name| extensions.get(name).map(String::as_str));
        self.is_placed = false;
        Ok(())
    }

    /// A node that shares a certificate has only its own word for its name.
    pub fn set_image(&mut self, image: Option<String>) {
        if let Some(image) = image.as_ref().filter(|image| self.record.image.as_ref() != Some(image)) {
            self.tell("sharing", &format!("shares the certificate {image}"));
        }
        self.record.evidence.is_name_claimed = image.is_some();
        self.record.image = image;
        self.is_placed = false;
    }

    pub fn pin(&mut self, choice: Choice) {
        self.record.evidence.pin = choice;
        self.is_placed = false;
    }

    pub fn set_placement(&mut self, placement: Placement) {
        if placement.role != self.record.placement.role && !self.is_new {
            let role = placement.role.as_deref().map_or("no role".to_owned(), |role| format!("the role {role}"));
            self.tell("role_changed", &format!("now has {role}"));
        }
        self.record.placement = placement;
        self.is_placed = true;
    }

    pub async fn put_agent_facts(&mut self, facts: &PreparedFacts, tasks: &[Task]) -> Result<()> {
        self.write.facts_put_agent(self.node.id, &facts.stored, tasks).await?;
        self.is_placed = false;
        self.put_fact_changes(facts, self.write.now()).await
    }

    pub(super) async fn apply(&mut self, Input { route, change, .. }: &Input) -> Result<()> {
        self.is_quiet = matches!(route, Route::History(_));
        if let Some(tombstone) = &self.record.tombstone {
            // Only a new run's start counts, since the last run may still be sending its catalog and its report.
            let is_new_run = matches!(change, Change::Facts(stamp, _) if stamp.produced_at > tombstone.at);
            if !is_new_run || !self.admit_successor(route.tool() == Tool::Puppet).await? {
                if matches!((change, route), (Change::Run(_), Route::Puppet | Route::Chef { .. })) {
                    self.refuse("It reported a run after it was decommissioned, so its machine may still be running.");
                }
                return Ok(());
            }
        }
        if matches!(change, Change::Facts(..) | Change::Catalog(..) | Change::Run(_)) {
            let is_first = self.record.tool.is_none();
            self.record.is_imported =
                matches!(route, Route::Import | Route::History(_)) && (is_first || self.record.is_imported);
            let is_name_claimed = *route == Route::Chef { is_name_claimed: true } || self.record.image.is_some();
            self.is_placed &= self.record.evidence.is_name_claimed == is_name_claimed;
            self.record.tool = Some(route.tool());
            self.record.evidence.is_name_claimed = is_name_claimed;
        }
        match change {
            Change::Facts(stamp, facts) => self.put_facts(*route, stamp, facts).await?,
            Change::Catalog(stamp, catalog) => self.put_catalog(*route, stamp, catalog).await?,
            Change::Run(run) => self.add_run(run).await?,
            Change::Deactivation(at) => self.deactivate(*at),
            Change::Collection(digest, collector) => {
                self.record.collects = true;
                self.write.collection_open(self.node.id, digest, collector).await?;
            }
            Change::Refusal(reason) => self.refuse(reason),
            Change::HistoryImported => self.record.has_history = true,
        }
        Ok(())
    }

    fn refuse(&mut self, reason: &str) {
        self.tell("refused", &format!("had something refused. {reason}"));
        self.record.refusal = Some(Box::new(Refusal { at: self.write.now(), reason: reason.to_owned() }));
    }

    /// A compiler whose clock was once far ahead must not make everything after it late.
    pub(super) fn is_late(&self, produced_at: DateTime<Utc>, stored: Option<DateTime<Utc>>) -> bool {
        stored.is_some_and(|stored| produced_at < stored && stored <= self.write.now() + TimeDelta::days(1))
    }

    pub(super) fn reactivate(&mut self, produced_at: DateTime<Utc>) {
        if self.record.deactivated_at.is_some_and(|at| at != produced_at)
            && !self.is_late(produced_at, self.record.deactivated_at)
        {
            self.record.deactivated_at = None;
            self.tell("reactivated", "has reported again since it was deactivated");
        }
    }

    /// Its role, once any new facts have been weighed.
    pub(super) async fn role(&mut self) -> Result<String> {
        if !self.is_placed {
            self.place(None).await?;
        }
        Ok(self.record.placement.role.clone().unwrap_or_default())
    }

    async fn put_facts(&mut self, route: Route, stamp: &Stamp, prepared: &PreparedFacts) -> Result<()> {
        // Chef's stamp is the start of its run, by the node's own clock.
        let (is_late, produced_at) = match route {
            Route::Chef { .. } => (self.run_after(stamp.produced_at).is_some(), self.write.now()),
            _ => (
                self.is_late(stamp.produced_at, self.record.facts.as_ref().map(|stored| stored.produced_at)),
                stamp.produced_at,
            ),
        };
        if is_late {
            return Ok(());
        }
        self.reactivate(produced_at);
        self.write.facts_put_reported(self.node.id, &prepared.stored).await?;
        self.put_fact_changes(prepared, produced_at.min(self.write.now())).await?;
        self.record.facts = Some(stamp.clone()).filter(|_| route.tool() == Tool::Puppet);
        self.record.reported_environment = stamp.environment.clone().or(self.record.reported_environment.take());

        let facts = Facts::skim(&prepared.json).map_err(Error::internal)?;
        // Under `puppet apply` a node vouches for itself.
        let trusted = facts.get("trusted").unwrap_or_default();
        let is_claimed = trusted.get("authenticated").is_some_and(|how| how != "remote");
        self.record.evidence.is_trust_claimed = is_claimed;
        if let Some(holder) = prepared.holder.as_ref().filter(|_| route.tool() == Tool::Puppet) {
            self.set_image(Some(holder.clone()).filter(|holder| !holder.eq_ignore_ascii_case(&self.node.name)));
        }
        self.record.evidence.trusted = choice_in(|name| trusted["extensions"][name].as_str().filter(|_| !is_claimed));
        self.place(Some(&facts).filter(|_| self.record.agent_version.is_none())).await
    }

    async fn put_fact_changes(&mut self, facts: &PreparedFacts, at: DateTime<Utc>) -> Result<()> {
        self.set_instance(facts.instance.as_ref()).await?;
        self.events.extend(facts.watched.iter().map(|event| event.clone().on_node(&self.node.name)));
        let Some(changes) = &facts.changes else { return Ok(()) };
        Ok(self.write.fact_changes_add(self.node.id, at, changes).await?)
    }

    async fn put_catalog(&mut self, route: Route, stamp: &Stamp, catalog: &PreparedCatalog) -> Result<()> {
        let stored_at = self.record.catalog.as_ref().map(|stored| stored.produced_at);
        if self.is_late(stamp.produced_at, stored_at) {
            return Ok(());
        }
        match &catalog.graph {
            _ if self.record.catalog_hash.as_ref() == Some(&catalog.hash) => {}
            Some(graph) => {
                let (resources, edges) = graph.stored_form()?;
                self.remember_exports().await?;
                self.write.catalog_put(self.node.id, resources, edges).await?;
            }
            // Another has arrived since the importer looked, and its next round will see that.
            None => return Ok(()),
        }
        self.reactivate(stamp.produced_at);
        if self.record.collects && route != Route::Import && stored_at != Some(stamp.produced_at) {
            self.record.collects = self.write.collections_close(self.node.id).await?;
        }
        self.record.catalog = Some(stamp.clone());
        self.record.catalog_hash = Some(catalog.hash.clone());
        self.record.catalog_header = catalog.header.clone();
        Ok(())
    }

    fn deactivate(&mut self, at: DateTime<Utc>) {
        let heard_at = self.record.stamps().map(|stamp| stamp.produced_at).chain(self.record.deactivated_at).max();
        if !self.is_late(at, heard_at) && self.record.deactivated_at.replace(at).is_none() {
            self.tell("deactivated", "was deactivated");
        }
    }

    /// `facts` spares reading them, if they are all that the node has.
    async fn place(&mut self, facts: Option<&Facts<'_>>) -> Result<()> {
        let revision = self.write.definitions_revision_at_start();
        let book = self.services.rulebook_at(self.write, revision).await?;
        let pick = |facts: &Facts<'_>| crate::nodes::pick(book.fact_paths(), facts);
        let values = match facts {
            Some(facts) => pick(facts),
            None => self.write.facts_of(self.node.id).await?.read(pick)?,
        };
        let placement = book.place(&self.node.name, &self.record.evidence, &|position| values[position].as_ref());
        self.set_placement(placement);
        Ok(())
    }
}

/// What a certificate's extensions ask for.
pub fn choice_in<'a>(extension: impl Fn(&str) -> Option<&'a str>) -> Choice {
    let word = |name| extension(name).map(str::trim).filter(|word| !word.is_empty()).map(|word| shorten(word, 200));
    Choice { role: word("pp_role"), environment: word("pp_environment") }
}
