//! Exports and imports PuppetDB's archive, which is a way in with no live PuppetDB, and the way out.

use std::fs::File;
use std::io::{BufReader, Seek};

use serde_json::{Value, json};
use thenward_core::pool::{Chunks, Lane, Sink};
use thenward_core::{Actor, Error, Result};
use thenward_model::core::audit::Change;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::count;
use thenward_model::fleet::node::Tool;
use thenward_query::Query;
use thenward_wire::archive::{self, Entry, Writer};

use super::{PuppetDb, Purpose, QueryEngine, Total};
use crate::update::Route;

const REPORTS_PER_READ: usize = 20;
/// What an archive holds happened some time ago, so it makes no events.
const ROUTE: Route = Route::History(Tool::Puppet);
const EMPTY_ARCHIVE: &str = "The archive holds no data. PuppetDB 7 exports such an archive, without an error, while it \
    has a deactivated node. Purge the deactivated nodes from PuppetDB, and export again";

impl PuppetDb {
    /// Writes the facts, catalog and reports of every active node as an archive.
    pub async fn export_archive(&self, actor: &Actor) -> Result<Chunks> {
        actor.require(Permission::Query)?;
        let engine = self.engine.clone();
        let now = self.core.now();
        let export = |mut sink: Sink| async move {
            let mut writer = Writer::new(now).map_err(Error::internal)?;
            let fields = ["certname", "expires_facts", "expires_facts_updated"];
            let is_active = json!(["=", "node_state", "active"]);
            for node in rows(&engine, json!(["from", "nodes", ["extract", fields, is_active]])).await? {
                export_node(&engine, &node, &mut writer, &mut sink).await?;
            }
            sink.write(&writer.finish().map_err(Error::internal)?)?;
            Ok(sink)
        };
        self.core.pool().stream(Lane::Export, export).await
    }

    /// Stores every entry of an archive, and gives their number. If any entry is refused, none is stored.
    ///
    /// What is stored already stays, unless the archive has something newer. So an import can be repeated.
    pub async fn import_archive(&self, actor: &Actor, file: File) -> Result<u64> {
        actor.require(Permission::Submit)?;
        let checked = for_each_entry(&file, |Entry { path, submission }| async move {
            match self.intake.check(ROUTE, submission).await {
                Err(Error::Invalid(why)) => Err(archive::in_entry(&path, &why).into()),
                other => other,
            }
        })
        .await?;
        if checked == 0 {
            return Err(Error::Invalid(EMPTY_ARCHIVE.into()));
        }
        let entries = for_each_entry(&file, |entry| self.intake.store(ROUTE, [entry.submission])).await?;

        let summary = format!("A PuppetDB archive with {} was imported", count(entries, "command"));
        let mut write = self.core.write_for(actor).await?;
        write.audit_append("archive.imported", &summary, &Change::new("archive", (), ())).await?;
        write.commit().await?;
        Ok(entries)
    }
}

/// Reads the archive from its start on a thread of its own, and counts its entries.
async fn for_each_entry<F: Future<Output = Result<()>>>(file: &File, visit: impl Fn(Entry) -> F) -> Result<u64> {
    let mut file = file.try_clone().map_err(Error::internal)?;
    file.rewind().map_err(Error::internal)?;
    let (sender, mut entries) = tokio::sync::mpsc::channel(1);
    let read = move || archive::read(BufReader::new(file), |entry| sender.blocking_send(entry).is_ok());
    let reading = tokio::task::spawn_blocking(read);
    let mut visited = 0;
    while let Some(entry) = entries.recv().await {
        visit(entry).await?;
        visited += 1;
    }
    reading.await.map_err(Error::internal)??;
    Ok(visited)
}

async fn export_node(engine: &QueryEngine, node: &Value, writer: &mut Writer, sink: &mut Sink) -> Result<()> {
    let is_of_node = json!(["=", "certname", node["certname"]]);
    let rows_of = |entity: &str| rows(engine, json!(["from", entity, is_of_node]));
    writer.add_expiration(node).map_err(Error::internal)?;
    for row in rows_of("factsets").await? {
        writer.add_factset(row, &rows_of("package_inventory").await?).map_err(Error::internal)?;
    }
    for row in rows_of("catalogs").await? {
        writer.add_catalog(row).map_err(Error::internal)?;
    }
    for row in rows_of("catalog_inputs").await? {
        writer.add_catalog_inputs(row).map_err(Error::internal)?;
    }
    sink.write(&writer.take_bytes())?;

    let reports = rows(engine, json!(["from", "reports", ["extract", "hash", is_of_node]])).await?;
    for reports in reports.chunks(REPORTS_PER_READ) {
        let hashes: Vec<_> = reports.iter().map(|report| &report["hash"]).collect();
        let condition = json!(["and", is_of_node, ["in", "hash", ["array", hashes]]]);
        for row in rows(engine, json!(["from", "reports", condition])).await? {
            writer.add_report(row).map_err(Error::internal)?;
        }
        sink.write(&writer.take_bytes())?;
    }
    Ok(())
}

async fn rows(engine: &QueryEngine, ast: Value) -> Result<Vec<Value>> {
    let answer = engine.answer_for(Query::read(None, Some(&ast))?, Purpose::Rows(Total::NotNeeded)).await?;
    Ok(answer.rows.into_values().collect())
}
