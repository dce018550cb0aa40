//! Allocates what executions compete for: holds on nodes, and slots under the cap on Puppet runs.

use thenward_core::Result;
use thenward_engine::{Engine, Turn};
use thenward_model::executions::execution::ExecutionId;

use super::{Driver, check_turns};
use crate::blackouts::active::{self, Coverage};

impl Driver<'_> {
    /// Gives free nodes to the oldest turns that are queued for them. The answer is whether there may be more to do.
    ///
    /// A turn takes one node only, so executions cannot deadlock.
    pub(super) async fn grant_holds(&mut self) -> Result<bool> {
        if self.nodes_to_allocate.is_empty() {
            return Ok(false);
        }
        let nodes = Vec::from_iter(std::mem::take(&mut self.nodes_to_allocate));
        let queued = self.write.turns_on_free_nodes(&nodes).await;
        let queued = queued.map_err(|error| self.context.damaged.inspect(error))?;
        let Some((id, step)) = queued.first().map(|turn| (turn.execution, turn.step)) else { return Ok(false) };

        // One step is served at a time. The other turns are read again later, since these holds may change them.
        let (turns, others): (Vec<_>, Vec<_>) =
            queued.into_iter().partition(|turn| turn.execution == id && turn.step == step);
        self.nodes_to_allocate.extend(others.iter().map(|turn| turn.node.id));
        let (turns, has_blocked) = self.block_during_blackouts(id, turns).await?;
        if has_blocked && turns.is_empty() {
            return Ok(true);
        }
        let peers_if_needed = |engine: &mut Engine| {
            check_turns(engine, &turns)?;
            Ok(engine.needs_member_health(step).then(|| engine.peers(step).clone()))
        };
        let mut members = Vec::new();
        if let Some(peers) = self.try_input(id, peers_if_needed).await?.flatten() {
            members.extend(self.write.step_members(id, step).await?);
            members.extend(self.write.peer_members(&peers).await?);
        }
        self.input(id, |engine| engine.handle_holds(turns, &members)).await?;
        Ok(true)
    }

    /// Gives free slots to the turns that have waited longest. The answer is whether there may be more to do.
    ///
    /// A turn gets its slot only after its hold, so that no slot is kept by a turn that cannot use it.
    pub(super) async fn grant_slots(&mut self) -> Result<bool> {
        let waiting = self.write.turns_next_for_slots(self.context.cap).await;
        let waiting = waiting.map_err(|error| self.context.damaged.inspect(error))?;
        let Some(id) = waiting.first().map(|turn| turn.execution) else { return Ok(false) };
        let turns: Vec<_> = waiting.into_iter().take_while(|turn| turn.execution == id).collect();
        let (turns, has_blocked) = self.block_during_blackouts(id, turns).await?;
        if has_blocked {
            return Ok(true);
        }
        let grant = |engine: &mut Engine| {
            check_turns(engine, &turns)?;
            for turn in turns {
                engine.handle_slot(turn);
            }
            Ok(())
        };
        Ok(self.try_input(id, grant).await?.is_some())
    }

    /// Blocks those of one execution's turns that would start to change a node in a blackout.
    ///
    /// The answer has the other turns, and whether any was blocked.
    async fn block_during_blackouts(&mut self, id: ExecutionId, mut turns: Vec<Turn>) -> Result<(Vec<Turn>, bool)> {
        let starting_nodes = |engine: &mut Engine| {
            check_turns(engine, &turns)?;
            Ok(turns.iter().filter(|turn| engine.would_start_change(turn)).map(|turn| turn.node.id).collect())
        };
        let nodes = self.try_input(id, starting_nodes).await?.unwrap_or_default();
        let now = self.write.now();
        let coverages = active::on_nodes(&mut self.write, now, nodes, Some(id)).await?;
        let has_blocked = !coverages.is_empty();
        for Coverage { blackout, nodes } in coverages {
            let blocked: Vec<_> = turns.extract_if(.., |turn| nodes.contains(&turn.node.id)).collect();
            self.input(id, |engine| engine.handle_blackout(blocked, &blackout)).await?;
        }
        Ok((turns, has_blocked))
    }
}
