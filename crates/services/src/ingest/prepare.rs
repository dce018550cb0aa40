//! The slow half of taking something in: parsing, comparing, hashing and compressing.

use std::collections::HashSet;
use std::sync::OnceLock;

use chrono::{DateTime, Utc};
use ring::digest::{Context, SHA256};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::catalog::CatalogHeader;
use thenward_model::fleet::facts::{FactChange, Facts};
use thenward_model::fleet::selector::FactPath;
use thenward_query::Collector;
use thenward_store::record::Stamp;
use thenward_store::{NewFacts, NewResource, Packed};
use thenward_wire::catalog::{Catalog, Graph};
use thenward_wire::{Content, Envelope, Submission};

use super::{NewRun, Route};
use crate::{Error, Result, Services, secret};

const RESOURCE_KEY: &str = "resource_key";
/// Where a certificate, Facter, Ohai and our own agent put a machine's id.
const INSTANCE_IDS: [(&str, &str); 4] = [
    ("trusted", "/extensions/pp_instance_id"),
    ("ec2_metadata", "/instance-id"),
    ("ec2", "/instance_id"),
    ("instance_id", ""),
];
const MAX_WORD_CHARS: usize = 200;

pub struct Input {
    pub node: String,
    pub route: Route,
    pub change: Change,
}

pub enum Change {
    Facts(Stamp, PreparedFacts),
    Catalog(Stamp, PreparedCatalog),
    Run(Box<NewRun>),
    Deactivation(DateTime<Utc>),
    /// With its digest.
    Collection(String, Collector),
    Refusal(String),
    HistoryImported,
}

pub struct PreparedFacts {
    pub(super) json: String,
    /// The name in the certificate that the compiler saw.
    pub(super) holder: Option<String>,
    /// Its id at its cloud.
    pub(super) instance: Option<String>,
    /// An event for each watched fact that has changed.
    pub(super) watched: Vec<NewEvent>,
    pub(super) stored: NewFacts,
    pub(super) changes: Option<Packed<Vec<FactChange>>>,
}

pub struct PreparedCatalog {
    pub header: CatalogHeader,
    pub hash: String,
    pub graph: Option<LazyGraph>,
}

/// Parsed only if it differs from the stored one, which another command may yet replace.
pub struct LazyGraph {
    graph: Graph,
    key: String,
    stored_form: OnceLock<(Vec<NewResource>, Packed<()>)>,
}

impl LazyGraph {
    pub fn stored_form(&self) -> Result<&(Vec<NewResource>, Packed<()>)> {
        if let Some(known) = self.stored_form.get() {
            return Ok(known);
        }
        let resources = resources(&self.graph, &self.key)?;
        Ok(self.stored_form.get_or_init(|| (resources, Packed::from_json(&self.graph.edges))))
    }
}

impl Services {
    pub(super) async fn prepare(&self, route: Route, submission: Submission, now: DateTime<Utc>) -> Result<Input> {
        let Submission { node, envelope: Envelope { environment, producer, produced_at, received_at }, content } =
            submission;
        let stamp = Stamp {
            produced_at: within_calendar(produced_at.unwrap_or(now)),
            received_at: within_calendar(received_at.unwrap_or(now)),
            environment: word(environment),
            producer: word(producer),
        };
        let change = match content {
            Content::Facts(json) => {
                let earlier = self.store.read().facts_of_name(&node).await?.reported;
                let is_first = earlier.is_none();
                let mut facts = PreparedFacts::new(&node, json, earlier, &self.listeners().await?.facts)?;
                // A compiler may ask for any node's catalog.
                facts.holder.take_if(|holder| *holder != node && self.settings.compilers.contains(holder));
                if let Some(holder) = facts.holder.as_ref().filter(|holder| is_first || **holder != node)
                    && route == Route::Puppet
                {
                    self.check_compile(holder, &node).await?;
                }
                Change::Facts(stamp, facts)
            }
            Content::Catalog(catalog) => Change::Catalog(stamp, self.prepare_catalog(&node, *catalog).await?),
            Content::Run(run) => Change::Run(Box::new(NewRun::reported(*run, stamp, produced_at.is_some()))),
            Content::Deactivation => Change::Deactivation(stamp.produced_at),
        };
        Ok(Input { node, route, change })
    }

    /// What our own agent says. Its changes are worth keeping only where nothing else reports.
    pub(crate) async fn prepare_agent_facts(
        &self,
        node: &str,
        mut facts: thenward_model::JsonObject,
    ) -> Result<PreparedFacts> {
        // Only a compiler may vouch for anything.
        facts.remove("trusted");
        let earlier = self.store.read().facts_of_name(node).await?;
        PreparedFacts::new(
            node,
            serde_json::Value::from(facts).to_string(),
            earlier.agent.filter(|_| earlier.reported.is_none()),
            &self.listeners().await?.facts,
        )
    }

    async fn prepare_catalog(&self, node: &str, Catalog { header, hash, graph }: Catalog) -> Result<PreparedCatalog> {
        let stored = self.store.read().node_named(node).await?.and_then(|row| row.record.catalog_hash);
        let key = self.resource_key().await?.to_owned();
        let graph = graph.map(|graph| LazyGraph { graph, key, stored_form: OnceLock::new() });
        graph.as_ref().filter(|_| stored.as_ref() != Some(&hash)).map(LazyGraph::stored_form).transpose()?;
        let CatalogHeader { version, transaction_uuid, catalog_uuid, code_id, job_id } = header;
        let [version, transaction_uuid, catalog_uuid, code_id, job_id] =
            [version, transaction_uuid, catalog_uuid, code_id, job_id].map(word);
        Ok(PreparedCatalog {
            header: CatalogHeader { version, transaction_uuid, catalog_uuid, code_id, job_id },
            hash,
            graph,
        })
    }

    /// Resource ids are only 64 bits. With a key, no node can aim for another's.
    async fn resource_key(&self) -> Result<&str> {
        let find_or_make = async || {
            let mut write = self.store.write().await?;
            let key = write.setting(RESOURCE_KEY).await?.unwrap_or_else(secret::generate);
            write.setting_put(RESOURCE_KEY, &key).await?;
            write.commit().await.map(|()| key)
        };
        Ok(self.intake.resource_key.get_or_try_init(find_or_make).await?)
    }
}

impl PreparedFacts {
    fn new(
        node: &str,
        json: String,
        earlier: Option<Packed<thenward_model::JsonObject>>,
        watched: &[FactPath],
    ) -> Result<Self> {
        let facts = Facts::skim(&json).map_err(Error::internal)?;
        let earlier = earlier.map(|packed| packed.json()).transpose()?;
        let earlier = earlier.as_deref().map(Facts::skim).transpose().map_err(Error::internal)?;
        let changes = earlier.as_ref().map(|earlier| facts.changes_since(earlier)).unwrap_or_default();
        let watched = watched.iter().filter_map(|path| watched_change(node, path, earlier.as_ref()?, &facts)).collect();
        let find = |(fact, below)| {
            Some(facts.get(fact)?.pointer(below)?.as_str()?.trim().to_owned()).filter(|id| !id.is_empty())
        };
        let instance = word(INSTANCE_IDS.into_iter().find_map(find));
        let stored = NewFacts::new(&json, &facts);
        let trusted = facts.get("trusted").filter(|trusted| trusted["authenticated"] == "remote");
        let holder = word(trusted.and_then(|trusted| Some(trusted["certname"].as_str()?.to_owned())));
        Ok(Self {
            json,
            holder,
            instance,
            watched,
            stored,
            changes: (!changes.is_empty()).then(|| Packed::new(&changes)),
        })
    }
}

fn watched_change(node: &str, path: &FactPath, before: &Facts<'_>, now: &Facts<'_>) -> Option<NewEvent> {
    let values = Some([before, now].map(|facts| path.pick(facts))).filter(|[from, to]| from != to)?;
    let [from, to] = values.map(|value| shorten(&as_text(&value.unwrap_or_default()), MAX_WORD_CHARS));
    let event = NewEvent::new(EventKind::FactChanged, format!("On {node}, {path} changed from “{from}” to “{to}”"));
    Some(event.with("fact", path.to_string()).with("from", from).with("to", to))
}

fn resources(graph: &Graph, key: &str) -> Result<Vec<NewResource>> {
    let mut resources = Vec::new();
    let mut seen = HashSet::new();
    for part in graph.parts()? {
        let mut digest = Context::new(&SHA256);
        digest.update(key.as_bytes());
        digest.update(part.json.as_bytes());
        let id = i64::from_le_bytes(digest.finish().as_ref().as_chunks().0[0]) & i64::MAX;
        if seen.insert(id) {
            resources.push(NewResource {
                id,
                kind: part.kind,
                title: part.title,
                exported: part.exported,
                json: part.json.into(),
            });
        }
    }
    Ok(resources)
}

/// Every node's record is in memory, so no text in it may be long.
pub(super) fn word(text: Option<String>) -> Option<String> {
    text.map(|text| if text.len() > MAX_WORD_CHARS { shorten(&text, MAX_WORD_CHARS) } else { text })
}

/// To the millisecond and in the years 1 to 9999, where any sum of two times can be worked out and written.
pub(super) fn within_calendar(at: DateTime<Utc>) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(at.timestamp_millis().clamp(-62_135_596_800_000, 253_402_300_799_000))
        .unwrap_or_default()
}
