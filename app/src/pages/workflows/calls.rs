//! The server's side of the editor's requests.

use thenward_model::automation::trigger::{TrialStart, TriggerTrial};
use thenward_model::fleet::inventory::View;
use thenward_services::DraftOutcome;
use thenward_ui::editor::{
    Conflict, MatchNodes, MatchedNode, Revise, Revised, Store, StoreOutcome, Trial, TryTriggers,
};

use super::workflow::stored;
use crate::pages::prelude::*;

const MATCHES_SHOWN: u32 = 6;
const STARTS_SHOWN: usize = 10;

pub async fn revise(visit: &Visit, Revise { name, source, edit }: Revise) -> Result<Revised> {
    let workflows = &visit.services.workflows;
    let source = match edit {
        Some(edit) => workflows.edit_workflow(&visit.actor, &name, &source, edit).await?,
        None => source,
    };
    let checked = workflows.check_workflow(&visit.actor, Some(&name), &source).await?;
    Ok(Revised { source, checked })
}

pub async fn store(visit: &Visit, Store { name, source, layout, based_on }: Store) -> Result<StoreOutcome> {
    let workflows = &visit.services.workflows;
    Ok(match workflows.save_draft(&visit.actor, &name, &source, based_on, Some(layout)).await? {
        DraftOutcome::Saved { file, merged_with } => {
            StoreOutcome::Saved { stored: stored(visit, &file).await?, merged_with }
        }
        DraftOutcome::Overlaps(theirs) => StoreOutcome::Refused(Conflict::Overlaps {
            diff: workflows.workflow_diff(&visit.actor, &name, theirs.version, &source).await?,
            theirs: stored(visit, &theirs).await?,
            saved_by: theirs.saved_by,
        }),
        DraftOutcome::Gone => StoreOutcome::Refused(Conflict::Gone),
    })
}

pub async fn match_nodes(visit: &Visit, MatchNodes { selector }: MatchNodes) -> Result<List<MatchedNode>> {
    let view = View { q: Some(selector), ..View::default() };
    let nodes = visit.services.nodes.nodes(&visit.actor, &view, &Paging::first(MATCHES_SHOWN)).await?;
    Ok(nodes.map(|listed| MatchedNode {
        presence: listed.node.presence.label(),
        tone: listed.node.presence.class().to_owned(),
        name: listed.node.name,
    }))
}

pub async fn try_triggers(visit: &Visit, TryTriggers { name, source }: TryTriggers) -> Result<Vec<Trial>> {
    let trials = visit.services.triggers.try_triggers(&visit.actor, &name, &source).await?;
    Ok(trials.into_iter().map(|trial| describe_trial(visit, trial)).collect())
}

fn describe_trial(visit: &Visit, TriggerTrial { condition, since, starts }: TriggerTrial) -> Trial {
    let shown: Vec<_> = starts.items.iter().take(STARTS_SHOWN).map(|start| describe_start(visit, start)).collect();
    let mut outcome =
        format!("would have started this workflow {} since {}.", count(starts.total, "time"), visit.exact(since));
    if starts.total > shown.len() as u64 {
        outcome += &format!(" These are the last {}.", shown.len());
    }
    Trial { condition, outcome, starts: shown }
}

fn describe_start(visit: &Visit, TrialStart { at, events, nodes }: &TrialStart) -> (String, String) {
    let more = if nodes.total > nodes.items.len() as u64 { "…" } else { "" };
    (visit.exact(*at), format!("{} {}{more}", count(*events, "event"), nodes.items.join(", ")))
}
