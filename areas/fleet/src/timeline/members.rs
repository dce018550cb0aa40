//! Builds the lanes of single nodes, for the role whose lane is opened.

use std::sync::Arc;

use chrono::TimeDelta;
use thenward_core::Result;
use thenward_core::paging::sliced_page;
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Rights;
use thenward_model::fleet::node::NodeId;
use thenward_model::fleet::timeline::NodeLane;
use thenward_store::{Db, NodeRow, Slots};

use super::slots::SlotCounts;

const NODES_PER_PAGE: u32 = 25;
/// Up to this span, a node's lane shows each run. Beyond it, the runs are counted into slots.
const MAX_SPAN_WITH_SINGLE_RUNS: TimeDelta = TimeDelta::hours(26);
/// The most runs, and the most jobs, that one page of lanes shows.
const MAX_BARS: u32 = 5000;

/// Gives the lanes of the page of `members` that starts at `cursor`.
///
/// A limited user, whose rights are `seen_by`, is shown only the jobs of the executions that they may see.
pub(super) async fn page_of_lanes(
    db: &mut Db,
    slots: Slots,
    members: &[Arc<NodeRow>],
    cursor: Option<String>,
    seen_by: Option<&Rights>,
) -> Result<List<NodeLane>> {
    let (start, size) = sliced_page(&Paging { limit: Some(NODES_PER_PAGE), cursor })?;
    let page = List::slice(members.iter().collect(), start, size);
    let ids: Vec<_> = page.items.iter().map(|row| row.node.id).collect();

    let mut jobs = Vec::new();
    let mut single_runs = Vec::new();
    let mut counted_runs = Vec::new();
    if !ids.is_empty() {
        jobs = db.job_spans(slots, &ids, MAX_BARS).await?;
        if let Some(rights) = seen_by {
            let named: Vec<_> = jobs.iter().map(|(_, job)| job.execution).collect();
            let visible = db.executions_seen_among(&named, rights).await?;
            jobs.retain(|(_, job)| visible.contains(&job.execution));
        }
        if slots.to - slots.from <= MAX_SPAN_WITH_SINGLE_RUNS {
            single_runs = db.run_spans(slots, &ids, MAX_BARS).await?;
        } else {
            counted_runs = db.runs_by_node(slots, &ids).await?;
        }
    }
    Ok(page.map(|row| {
        let mut counts = SlotCounts::default();
        for &(node, index, state, runs) in &counted_runs {
            if node == row.node.id {
                counts.add_runs(index, state, runs);
            }
        }
        NodeLane {
            node: row.node.name.clone(),
            joined_at: row.record.joined_at,
            slots: counts.into_slots(),
            runs: spans_of(row.node.id, &single_runs),
            jobs: spans_of(row.node.id, &jobs),
        }
    }))
}

fn spans_of<T: Clone>(node: NodeId, spans: &[(NodeId, T)]) -> Vec<T> {
    spans.iter().filter(|(owner, _)| *owner == node).map(|(_, span)| span.clone()).collect()
}
