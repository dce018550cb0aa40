//! Stands in for Puppet Server in the demo's converges: each Tomcat exports itself, and each HAProxy collects them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use thenward_model::core::event::{EventFilter, EventKind};
use thenward_model::core::list::Paging;
use thenward_services::tasks::Task;
use thenward_services::{Actor, Application, Core, Error, Result, Services};
use thenward_wire::command::Command;

use super::sample::EXPORTED_TYPE;
use super::view_of;
use crate::data::write_file;

/// Submits a catalog for a node whenever a converge starts on it.
pub struct StandInCompiler {
    services: Services,
    core: Arc<Core>,
    /// The folder that holds each agent's own folder.
    folder: PathBuf,
    last_event: i64,
}

impl StandInCompiler {
    /// The compiler acts on the events after `last_event`.
    pub fn new(application: &Application, folder: PathBuf, last_event: i64) -> Self {
        Self { services: application.services.clone(), core: application.core.clone(), folder, last_event }
    }

    async fn compile(&self, node: &str) -> Result<()> {
        let detail = self.services.nodes.node(&Actor::CommandLine, node).await?;
        let resources = match detail.node.role.as_deref() {
            Some("tomcat") => json!([exported_member(node)]),
            Some("haproxy") => {
                self.collect_members(node).await?;
                json!([])
            }
            _ => return Ok(()),
        };
        let catalog = json!({
            "certname": node,
            "producer_timestamp": self.core.now(),
            "environment": "production",
            "version": "1",
            "resources": resources,
            "edges": [],
        });
        let submission = Command::ReplaceCatalog.read(catalog.to_string().as_bytes())?;
        self.services.ingest.submit(&Actor::CommandLine, submission).await
    }

    /// Records the query that a load balancer's compile would make, and writes its pool for the converge script.
    async fn collect_members(&self, node: &str) -> Result<()> {
        let actor = Actor::CommandLine;
        let query =
            json!(["and", ["=", "type", EXPORTED_TYPE], ["=", "exported", true], ["not", ["=", "certname", node]]]);
        self.services.puppetdb.note_query(&actor, &query).await?;
        let tomcats = view_of(r#"role = "tomcat" and tool = "puppet""#);
        let members = self.services.nodes.nodes(&actor, &tomcats, &Paging::default()).await?;
        let pool: String = members.items.iter().map(|member| format!("{}\n", member.node.name)).collect();
        let host = node.split('.').next().unwrap_or(node);
        write_file(&self.folder.join(host).join("pool"), &pool, 0o644).map_err(Error::internal)
    }
}

#[async_trait::async_trait]
impl Task for StandInCompiler {
    fn name(&self) -> String {
        "demo-compiler".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let job_starts = EventFilter { kinds: Some(EventKind::JobStarted.to_string()), ..EventFilter::default() };
        let events = self.services.events.take_events(&Actor::CommandLine, &job_starts, &mut self.last_event).await?;
        let mut first_error = None;
        for event in events {
            if let Some(node) = event.what.node.filter(|_| event.what.message.starts_with("converge on"))
                && let Err(error) = self.compile(&node).await
            {
                first_error.get_or_insert(error);
            }
        }
        // `wake_up` ends the wait as soon as there are more events.
        first_error.map_or(Ok(Duration::from_secs(2)), Err)
    }

    async fn wake_up(&mut self) {
        self.core.wait_for_event(self.last_event).await;
    }
}

fn exported_member(node: &str) -> Value {
    json!({ "type": EXPORTED_TYPE, "title": node, "exported": true, "tags": [], "parameters": { "ports": 8080 } })
}
