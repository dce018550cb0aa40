//! Compares our exports with the followed PuppetDB's, before compilers are pointed at us.
//!
//! The comparison matters because a collection that came back empty would empty every load balancer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};
use thenward_core::{Core, Result, secret};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::List;
use thenward_model::core::text::count;
use thenward_model::fleet::catalog::reference;
use thenward_model::fleet::source::{CutOverCheck, Difference, ExportDifference};
use thenward_query::Query;

use super::FollowedPuppetDb;
use crate::puppetdb::QueryEngine;

/// The last check, with the PuppetDB's address. It is stored apart from the import's status, since any server may
/// make a check.
const LAST_CHECK_SETTING: &str = "cut_over_check";
const NODES_PER_QUERY: usize = 500;
const MAX_DIFFERENCES_SHOWN: usize = 100;

/// Makes cut-over checks, and keeps the last one.
pub(crate) struct CutOver {
    core: Arc<Core>,
    followed: Arc<FollowedPuppetDb>,
    engine: Arc<QueryEngine>,
}

/// The rows that we and the followed PuppetDB give for one query.
struct Answers {
    ours: Vec<Value>,
    theirs: Vec<Value>,
}

/// What identifies an export on either side.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ExportKey {
    node: String,
    kind: String,
    title: String,
}

impl CutOver {
    pub fn new(core: Arc<Core>, followed: Arc<FollowedPuppetDb>, engine: Arc<QueryEngine>) -> Self {
        Self { core, followed, engine }
    }

    /// The last check, if it was made against the PuppetDB at `url`.
    pub async fn last_check(&self, url: &str) -> Result<Option<CutOverCheck>> {
        let stored: Option<(String, CutOverCheck)> = self.core.read().setting(LAST_CHECK_SETTING).await?;
        Ok(stored.filter(|(checked_url, _)| checked_url == url).map(|(_, check)| check))
    }

    /// Compares the exports of every active node, and stores the result with an event in the name of `who`.
    pub async fn check(&self, who: &str) -> Result<CutOverCheck> {
        let nodes = self.ask_both(json!(["from", "nodes", ["extract", "certname"]])).await?;
        let names: BTreeSet<_> =
            nodes.ours.iter().chain(&nodes.theirs).filter_map(|node| node["certname"].as_str()).collect();
        let mut check =
            CutOverCheck { at: self.core.now(), is_safe: false, ours: 0, theirs: 0, differences: List::default() };
        for names in Vec::from_iter(names).chunks(NODES_PER_QUERY) {
            let fields = ["certname", "type", "title", "tags", "parameters"];
            let condition = json!(["and", ["=", "exported", true], ["in", "certname", ["array", names]]]);
            let exports = self.ask_both(json!(["from", "resources", ["extract", fields, condition]])).await?;
            compare_exports(exports, &mut check);
        }
        check.is_safe = check.differences.total == 0;

        let exports = count(check.theirs, "export");
        let differences = count(check.differences.total, "difference");
        let message = format!("A cut-over check of {exports} found {differences}");
        let url = self.followed.status().url;
        let mut write = self.core.write().await?;
        write.setting_put(LAST_CHECK_SETTING, &(url, &check)).await?;
        write.events_append(Some(who), [NewEvent::new(EventKind::SourceChecked, message)]).await?;
        write.commit().await?;
        Ok(check)
    }

    /// Asks both sides the same query. Our side answers it just as it would answer a compiler.
    async fn ask_both(&self, ast: Value) -> Result<Answers> {
        let mut query = Query::read(None, Some(&ast))?;
        query.default_to_active_nodes();
        let theirs = self.followed.query(ast).await?;
        let ours = self.engine.answer(query).await?.into_values().collect();
        Ok(Answers { ours, theirs })
    }
}

/// Adds the counts and the differences of some nodes' exports to a check.
fn compare_exports(exports: Answers, check: &mut CutOverCheck) {
    let ours = fingerprints(exports.ours);
    let theirs = fingerprints(exports.theirs);
    check.ours += ours.len() as u64;
    check.theirs += theirs.len() as u64;
    let keys: BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
    for key in keys {
        let difference = match (ours.get(key), theirs.get(key)) {
            (None, _) => Difference::Missing,
            (_, None) => Difference::Extra,
            (ours, theirs) if ours != theirs => Difference::Changed,
            _ => continue,
        };
        check.differences.sample(MAX_DIFFERENCES_SHOWN, || ExportDifference {
            node: key.node.clone(),
            resource: reference(&key.kind, &key.title),
            difference,
        });
    }
}

/// A hash of each export's tags and parameters.
fn fingerprints(exports: Vec<Value>) -> BTreeMap<ExportKey, String> {
    let mut fingerprints = BTreeMap::new();
    for export in exports {
        let text = |field: &str| export[field].as_str().unwrap_or_default().to_owned();
        let key = ExportKey { node: text("certname"), kind: text("type"), title: text("title") };
        let tags: BTreeSet<_> = export["tags"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        fingerprints.insert(key, secret::digest(&json!([tags, export["parameters"]]).to_string()));
    }
    fingerprints
}
