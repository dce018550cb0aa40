//! Takes an impact a few nodes further. All progress is stored, so another server can go on with it.

use futures_util::future::join_all;
use thenward_core::Result;
use thenward_core::owners::owner_may;
use thenward_model::changes::impact::{Impact, ImpactState};
use thenward_model::core::rights::Permission;
use thenward_store::{Db, Packed};

use super::{effect, end};
use crate::Dependencies;
use crate::comparing::{Comparer, Subject};

/// Compares up to `max_compiles` of the impact's nodes at once, and ends the impact if none is left.
pub(crate) async fn advance(
    area: &Dependencies,
    comparer: &Comparer,
    impact: &Impact,
    max_compiles: u32,
) -> Result<()> {
    let owner = area.core.read().owner_of_impact(impact.id).await?;
    if !owner_may(&mut area.core.read(), owner, Permission::Write).await? {
        return cancel_for_owner(area, impact.id).await;
    }
    let names = area.core.read().impact_samples_left(impact.id, max_compiles).await?;
    let subjects = Subject::begin(area, &names).await?;
    let effects = join_all(subjects.iter().map(|it| effect::of_node(area, comparer, it, &impact.environment))).await;
    Subject::end(area, &names).await?;
    let mut results = Vec::new();
    let mut failure = None;
    for (Subject { row, .. }, effect) in subjects.iter().zip(effects) {
        match effect? {
            Ok(effect) => {
                results.push((&row.node, effect::digest(&effect, &row.node.name), Packed::new(&effect), effect))
            }
            Err(why) => failure = Some(why),
        }
    }

    let mut write = area.core.write().await?;
    let Some(mut impact) = still_running(&mut write, impact.id).await? else { return Ok(()) };
    impact.counts.compiles += comparer.take_compiles();
    for (node, digest, packed, effect) in &results {
        let nodes = write.impact_put_result(impact.id, (node.id, &node.name), digest, packed).await?;
        impact.counts.add(effect, nodes);
    }
    if failure.is_some() || write.impact_samples_left(impact.id, 1).await?.is_empty() {
        let state = if failure.is_some() { ImpactState::Failed } else { ImpactState::Succeeded };
        let event = end(&mut write, impact, state, failure).await?;
        write.events_append(None, [event]).await?;
    } else {
        write.impact_update(&impact).await?;
    }
    Ok(write.commit().await?)
}

/// Cancels an impact whose owner has been removed, demoted, or suspended by a restore.
async fn cancel_for_owner(area: &Dependencies, id: i64) -> Result<()> {
    let mut write = area.core.write().await?;
    let Some(impact) = still_running(&mut write, id).await? else { return Ok(()) };
    let reason = format!("Cancelled, because {} no longer has the right to start it", impact.started_by);
    let event = end(&mut write, impact, ImpactState::Cancelled, Some(reason)).await?;
    write.events_append(None, [event]).await?;
    Ok(write.commit().await?)
}

async fn still_running(db: &mut Db, id: i64) -> Result<Option<Impact>> {
    Ok(db.impact(id).await?.filter(|impact| impact.state == ImpactState::Running))
}
