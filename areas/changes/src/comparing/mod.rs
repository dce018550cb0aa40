//! Compiles one node in its own environment and in another, and compares the two catalogs.

mod noise;
mod sources;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use chrono::TimeDelta;
use serde_json::Value;
use thenward_core::{Result, run_blocking};
use thenward_model::JsonObject;
use thenward_model::changes::difference::ResourceChange;
use thenward_store::NodeRow;
use thenward_wire::compiled_catalog::CompiledCatalog;

use self::noise::KnownNoise;
pub(crate) use self::noise::parameters_under_name;
use self::sources::Checksums;
pub(crate) use self::sources::lacks_source;
use crate::catalog::Catalog;
use crate::{CompileError, CompileRequest, Compiler, Dependencies, difference};

/// If this server stops during a comparison, the node's collectors count as its own again after this long.
const LONGEST_COMPARISON: TimeDelta = TimeDelta::minutes(15);

/// Compares nodes for one state of the code. It remembers the checksums of files, and which differences were noise.
pub(crate) struct Comparer {
    compiler: Arc<dyn Compiler>,
    checksums: Checksums,
    noise: KnownNoise,
    compiles: AtomicU64,
}

/// A node, with the facts that it is compiled from.
pub(crate) struct Subject {
    pub row: NodeRow,
    facts: JsonObject,
    trusted_facts: Value,
}

pub(crate) struct Comparison {
    pub own: Catalog,
    pub other: Catalog,
    pub changes: Vec<ResourceChange>,
}

/// Which of a comparison's compiles did not succeed. The other environment is compiled first.
pub(crate) enum Obstacle {
    Other(CompileError),
    Own(CompileError),
}

impl Subject {
    /// Reads the named nodes, and marks them so that the collectors of their compiles do not become subscriptions.
    pub async fn begin(area: &Dependencies, names: &[String]) -> Result<Vec<Self>> {
        let mut subjects = Vec::new();
        for row in mark_as_previewed(area, names, LONGEST_COMPARISON).await? {
            let documents = area.core.read().facts_of(row.node.id).await?;
            let mut facts = documents.without_agent().read(|facts| facts.to_object())?;
            let trusted_facts = facts.remove("trusted").unwrap_or_else(|| JsonObject::new().into());
            subjects.push(Self { row, facts, trusted_facts });
        }
        Ok(subjects)
    }

    /// Removes the marks that [`Self::begin`] has set.
    pub async fn end(area: &Dependencies, names: &[String]) -> Result<()> {
        mark_as_previewed(area, names, TimeDelta::zero()).await.map(drop)
    }
}

async fn mark_as_previewed(area: &Dependencies, names: &[String], length: TimeDelta) -> Result<Vec<NodeRow>> {
    let mut write = area.core.write().await?;
    let mut rows = Vec::new();
    for name in names {
        let Some(row) = write.node_named(name).await? else { continue };
        let mut update = area.node_writer.edit(&mut write, row.clone());
        update.record.previewed_until = Some(update.write.now() + length);
        update.save().await?;
        rows.push(row);
    }
    write.commit().await?;
    Ok(rows)
}

impl Comparer {
    pub fn new(compiler: Arc<dyn Compiler>) -> Self {
        let checksums = Checksums::new(compiler.clone());
        Self { compiler, checksums, noise: KnownNoise::default(), compiles: AtomicU64::new(0) }
    }

    /// How many compiles there have been since the last call.
    pub fn take_compiles(&self) -> u64 {
        self.compiles.swap(0, Ordering::Relaxed)
    }

    pub async fn compare(&self, subject: &Subject, environment: &str) -> Result<Comparison, Obstacle> {
        let own_environment = subject.row.record.own_environment();
        let other = self.compile(subject, environment).await.map_err(Obstacle::Other)?;
        let own = self.compile(subject, own_environment).await.map_err(Obstacle::Own)?;
        let compare = move || Comparison { changes: difference::changes(&own.resources, &other.resources), own, other };
        let mut comparison = run_blocking(compare).await.map_err(|error| Obstacle::Own(unavailable(error)))?;
        noise::mark_environment_names(&mut comparison);
        if !self.noise.recall(&mut comparison.changes) {
            let again = self.compile(subject, own_environment).await.map_err(Obstacle::Own)?;
            let unstable = difference::changes(&comparison.own.resources, &again.resources);
            self.noise.learn(&mut comparison.changes, &unstable);
        }
        Ok(comparison)
    }

    /// Compiles a node, and adds the checksums of the files that its resources take from Puppet Server.
    pub async fn compile(&self, subject: &Subject, environment: &str) -> Result<Catalog, CompileError> {
        let Subject { row, facts, trusted_facts } = subject;
        self.compiles.fetch_add(1, Ordering::Relaxed);
        let answer =
            self.compiler.compile(CompileRequest { node: &row.node.name, environment, facts, trusted_facts }).await?;
        let read =
            run_blocking(move || CompiledCatalog::read(&answer).map(Catalog::from)).await.map_err(unavailable)?;
        // The parser's own words could quote a `Sensitive` value.
        let mut catalog = read.map_err(|_| unavailable("Puppet Server’s answer is not a catalog that can be read"))?;
        if catalog.environment != environment {
            let advice = "That Puppet Server ignores “prefer_requested_environment”, so upgrade it";
            return Err(unavailable(format!(
                "Puppet Server compiled {} in place of {environment}. {advice}",
                catalog.environment
            )));
        }
        self.checksums.add_to(&mut catalog).await.map_err(CompileError::Unavailable)?;
        Ok(catalog)
    }
}

fn unavailable(why: impl ToString) -> CompileError {
    CompileError::Unavailable(why.to_string())
}
