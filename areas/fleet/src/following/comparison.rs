//! Compares what the followed PuppetDB has of a node with what is stored here.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use thenward_store::NodeRow;
use thenward_store::record::{Record, Stamp};
use thenward_wire::import::PuppetDbNode;

/// A node as PuppetDB lists it, and as we have it.
pub(super) struct NodeComparison {
    pub theirs: PuppetDbNode,
    pub ours: Option<Arc<NodeRow>>,
}

impl NodeComparison {
    pub fn name(&self) -> &str {
        &self.theirs.certname
    }

    pub fn record(&self) -> Option<&Record> {
        self.ours.as_ref().map(|row| &row.record)
    }

    pub fn is_active_upstream(&self) -> bool {
        self.theirs.deactivated.is_none() && self.theirs.expired.is_none()
    }

    /// When PuppetDB deactivated or expired the node, if we have yet to deactivate it too.
    ///
    /// Expiry counts only for a node that we know by import alone. After a cut-over PuppetDB expires every node, since
    /// they all report to us.
    pub fn pending_deactivation(&self) -> Option<DateTime<Utc>> {
        let ours = self.record().filter(|ours| ours.deactivated_at.is_none())?;
        let expired_at = if ours.is_imported { self.theirs.expired } else { None };
        self.theirs.deactivated.or(expired_at)
    }

    pub fn lacks_facts(&self) -> bool {
        is_newer(self.theirs.facts_timestamp, self.record().and_then(|ours| ours.facts.as_ref()))
    }

    pub fn lacks_catalog(&self) -> bool {
        is_newer(self.theirs.catalog_timestamp, self.record().and_then(|ours| ours.catalog.as_ref()))
    }

    pub fn lacks_report(&self) -> bool {
        let our_hash = self.record().and_then(|ours| ours.report.as_ref()).map(|report| &report.hash);
        self.theirs.latest_report_hash.is_some() && self.theirs.latest_report_hash.as_ref() != our_hash
    }

    /// Whether the node has reports there, and its older ones have not been imported yet.
    pub fn lacks_history(&self) -> bool {
        self.theirs.latest_report_hash.is_some() && self.record().is_none_or(|ours| !ours.has_history)
    }

    /// Whether PuppetDB has facts, a catalog or a latest report that we lack.
    pub fn is_behind(&self) -> bool {
        self.lacks_facts() || self.lacks_catalog() || self.lacks_report()
    }
}

fn is_newer(theirs: Option<DateTime<Utc>>, ours: Option<&Stamp>) -> bool {
    theirs > ours.map(|stamp| stamp.received_at)
}
