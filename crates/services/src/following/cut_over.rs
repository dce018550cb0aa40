//! Compares our exports with PuppetDB's, since a collection that came back empty would empty every load balancer.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::list::List;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::count;
use thenward_model::fleet::catalog::reference;
use thenward_model::fleet::source::{CutOverCheck, Difference, ExportDifference};
use thenward_query::Query;

use crate::{Actor, Result, Services, secret};

const NODES_AT_ONCE: usize = 500;
const DIFFERENCES_SHOWN: usize = 100;

impl Services {
    pub async fn check_cut_over(&self, actor: &Actor) -> Result<CutOverCheck> {
        let who = actor.require(Permission::Operate)?;
        let (ours, theirs) = self.ask_both(json!(["from", "nodes", ["extract", "certname"]])).await?;
        let nodes: BTreeSet<_> = ours.iter().chain(&theirs).filter_map(|node| node["certname"].as_str()).collect();
        let mut check = CutOverCheck {
            at: thenward_store::now(),
            is_safe: false,
            ours: 0,
            theirs: 0,
            differences: List::default(),
        };
        for nodes in Vec::from_iter(nodes).chunks(NODES_AT_ONCE) {
            let wanted = json!(["and", ["=", "exported", true], ["in", "certname", ["array", nodes]]]);
            let (ours, theirs) = self
                .ask_both(json!([
                    "from",
                    "resources",
                    ["extract", ["certname", "type", "title", "tags", "parameters"], wanted]
                ]))
                .await?;
            let ours = fingerprints(ours);
            let theirs = fingerprints(theirs);
            check.ours += ours.len() as u64;
            check.theirs += theirs.len() as u64;
            for key @ [node, kind, title] in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
                let difference = match (ours.get(key), theirs.get(key)) {
                    (None, _) => Difference::Missing,
                    (_, None) => Difference::Extra,
                    (ours, theirs) if ours != theirs => Difference::Changed,
                    _ => continue,
                };
                check.differences.sample(DIFFERENCES_SHOWN, || ExportDifference {
                    node: node.clone(),
                    resource: reference(kind, title),
                    difference,
                });
            }
        }
        check.is_safe = check.differences.total == 0;

        let message = format!(
            "A cut-over check of {} found {}",
            count(check.theirs, "export"),
            count(check.differences.total, "difference")
        );
        let mut write = self.store.write().await?;
        write.setting_put(super::LAST_CHECK, &(self.update_following(|status| status.url.clone()), &check)).await?;
        write.events_append(Some(who), [NewEvent::new(EventKind::SourceChecked, message)]).await?;
        write.commit().await?;
        Ok(check)
    }

    /// Ours are answered just as a compiler's query would be.
    async fn ask_both(&self, ast: Value) -> Result<(Vec<Value>, Vec<Value>)> {
        let mut query = Query::read(None, Some(&ast))?;
        query.default_to_active_nodes();
        let theirs = self.ask_upstream(ast).await?;
        Ok((self.answer(query, false).await?.into_values().collect(), theirs))
    }
}

fn fingerprints(exports: Vec<Value>) -> BTreeMap<[String; 3], String> {
    let entry = |export: Value| {
        let tags: BTreeSet<_> = export["tags"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let key = ["certname", "type", "title"].map(|field| export[field].as_str().unwrap_or_default().to_owned());
        (key, secret::digest(&json!([tags, export["parameters"]]).to_string()))
    };
    exports.into_iter().map(entry).collect()
}
