//! Stands in for Puppet Server in the demo's converges: each Tomcat exports itself, and each HAProxy collects them.

use std::path::PathBuf;

use chrono::Utc;
use serde_json::json;
use thenward_model::core::event::EventFilter;
use thenward_model::core::list::Paging;
use thenward_model::fleet::inventory::View;
use thenward_services::{Actor, Services};
use thenward_wire::command::Command;

const MEMBER: &str = "Haproxy::Balancermember";

/// `folder` holds each agent's own.
pub async fn keep_compiling(services: Services, folder: PathBuf, mut after: i64) -> anyhow::Result<()> {
    let starts = EventFilter { kinds: Some("job.started".into()), ..EventFilter::default() };
    loop {
        for event in services.next_events(&Actor::CommandLine, &starts, after).await? {
            after = event.id;
            if let Some(node) = event.what.node.filter(|_| event.what.message.starts_with("converge on")) {
                compile(&services, &folder, &node).await?;
            }
        }
    }
}

async fn compile(services: &Services, folder: &std::path::Path, node: &str) -> anyhow::Result<()> {
    let actor = Actor::CommandLine;
    let resources = match services.node(&actor, node).await?.node.role.as_deref() {
        Some("tomcat") => {
            json!([{ "type": MEMBER, "title": node, "exported": true, "tags": [], "parameters": { "ports": 8080 } }])
        }
        Some("haproxy") => {
            let collector =
                json!(["and", ["=", "type", MEMBER], ["=", "exported", true], ["not", ["=", "certname", node]]]);
            services.note_query(&actor, &collector).await?;
            let exporters = View { q: Some(r#"role = "tomcat" and tool = "puppet""#.into()), ..View::default() };
            let pool: String = services
                .nodes(&actor, &exporters, &Paging::default())
                .await?
                .items
                .iter()
                .map(|it| format!("{}\n", it.node.name))
                .collect();
            crate::data::write_file(&folder.join(node.split('.').next().unwrap_or(node)).join("pool"), &pool, 0o644)?;
            json!([])
        }
        _ => return Ok(()),
    };
    let catalog = json!({
        "certname": node, "producer_timestamp": Utc::now(), "environment": "production", "version": "1", "resources": resources, "edges": [],
    });
    Ok(services.submit(&actor, Command::ReplaceCatalog.read(catalog.to_string().as_bytes())?).await?)
}
