//! The rules that the engine's rows must keep after every input of the simulation.

use std::collections::BTreeSet;
use std::ops::Range;

use thenward_model::executions::execution::{ExecutionId, ExecutionState, JobId, StepState, Tally, TurnState};
use thenward_model::executions::workflow::{Rollout, Step, When, Work};
use thenward_model::fleet::node::NodeId;

use super::world::World;
use crate::{StepRow, Time, Turn};

/// Checks the engine's invariants after each input. It remembers enough to tell what the input changed.
#[derive(Default)]
pub struct InvariantChecker {
    /// When the nodes with the role `a` are in a blackout. These times are not worked out by the code under test.
    pub blackout_of_role_a: Vec<Range<Time>>,
    /// The rarer cases that have come up, so that the simulation can show that it reaches them.
    pub cases: BTreeSet<&'static str>,
    /// The steps that have been seen to start, by execution and position.
    started: BTreeSet<(ExecutionId, usize)>,
    /// How many of the world's jobs have been checked.
    jobs_seen: usize,
    /// The actions that have succeeded, by execution, step, node and position of the action.
    done: BTreeSet<(ExecutionId, usize, NodeId, usize)>,
}

impl InvariantChecker {
    pub fn check(&mut self, world: &World) {
        let mut held = BTreeSet::new();
        for turn in world.turns.values().filter(|turn| turn.state.holds_node()) {
            assert!(held.insert(turn.node.id), "a node has two holders");
        }
        assert!(world.cap.is_none_or(|cap| world.slots_taken() <= cap), "the cap is exceeded");
        self.note_cases(world);
        self.check_new_jobs(world);
        for (id, (execution, rows)) in &world.executions {
            for (position, (step, row)) in execution.workflow.steps.iter().zip(rows).enumerate() {
                if row.started_at.is_some() && self.started.insert((*id, position)) {
                    assert!(execution.behind.is_none(), "a queued execution started");
                    check_start(step, rows);
                    let has_begun = !execution.is_scheduled && execution.starts_at <= Some(world.steady_time());
                    assert!(has_begun || matches!(step.work, Work::Approval(_)), "a timed start began early");
                }
                let turns: Vec<_> =
                    world.turns.values().filter(|turn| (turn.execution, turn.step) == (*id, position)).collect();
                if let Some(rollout) = step.rollout() {
                    check_rollout(rollout, row, &turns);
                }
            }
            let has_failure = rows.iter().any(|row| row.state == StepState::Failed);
            assert!(!(has_failure && execution.state == ExecutionState::Succeeded), "a failed step was ignored");
        }
    }

    fn note_cases(&mut self, world: &World) {
        let executions = || world.executions.values().map(|(row, _)| row);
        let reason_has = |reason: &Option<String>, words| reason.as_ref().is_some_and(|it| it.contains(words));
        let cases = [
            ("blocked", world.turns.values().any(|turn| turn.state == TurnState::Blocked)),
            ("unwell", world.turns.values().any(|turn| reason_has(&turn.reason, "during the soak"))),
            ("timed", executions().any(|row| row.starts_at.is_some() && !row.is_scheduled)),
            ("missed", executions().any(|row| reason_has(&row.reason, "could not begin"))),
        ];
        self.cases.extend(cases.into_iter().filter(|(_, has_come_up)| *has_come_up).map(|(case, _)| case));
    }

    /// Checks a job that is the first of its turn: its node is in no blackout, and the earlier waves have soaked.
    fn check_first_job(&mut self, world: &World, job: JobId, turn: &Turn) {
        let queued_at = world.job(job).queued_at;
        let is_in_blackout = world.roles[turn.node.id.0 as usize] == "a"
            && self.blackout_of_role_a.iter().any(|span| span.contains(&queued_at));
        assert!(!is_in_blackout, "a change started in a blackout");

        let rollout = world.execution(turn.execution).workflow.steps[turn.step].rollout().unwrap();
        // A node that a person retries does not wait for a wave.
        let Some(soak) = rollout.soak.filter(|_| turn.note.is_none()) else { return };
        let succeeded = world.turns_in(turn.execution, turn.step, TurnState::Succeeded);
        for earlier in succeeded.iter().filter(|other| other.wave < turn.wave && other.note.is_none()) {
            let ended_at = world.job_times[&earlier.job.as_ref().unwrap().id].1;
            assert!(ended_at + soak <= world.job_times[&job].0, "a wave started before the soak was over");
            self.cases.insert("soaked");
        }
    }

    /// Checks that no new job overlaps an earlier job of its turn, or repeats an action that had succeeded.
    fn check_new_jobs(&mut self, world: &World) {
        for job in &world.job_order[self.jobs_seen..] {
            let ((id, step, node), _) = &world.jobs[job];
            let is_same_turn = |other: &&_| world.jobs[*other].0 == (*id, *step, *node);
            let open_in_turn = world.open_jobs().iter().filter(is_same_turn).count();
            assert!(open_in_turn <= 1, "a job was made while an earlier one may be running");
            let turn = world.turn((*id, *step, *node));
            let definition = &world.execution(*id).workflow.steps[*step];
            let is_again = world.turn_of(*job).is_some() && self.done.contains(&(*id, *step, *node, turn.action));
            assert!(!is_again || definition.when != When::Success, "an action that had succeeded runs twice");
            if world.turn_of(*job).is_some() && turn.action == 0 && turn.retries == 0 {
                self.check_first_job(world, *job, &turn);
            }
        }
        self.jobs_seen = world.job_order.len();
        for (key, turn) in &world.turns {
            // A node that failed its soak starts again from the first action.
            if turn.state == TurnState::Failed && turn.action == 0 {
                self.done.retain(|(id, step, node, _)| (*id, *step, *node) != *key);
            }
            let done = turn.action + usize::from(turn.state == TurnState::Succeeded);
            self.done.extend((0..done).map(|action| (key.0, key.1, key.2, action)));
        }
    }
}

/// Checks that the steps before a step that has just started allowed it to start.
fn check_start(step: &Step, rows: &[StepRow]) {
    let allows_start = |earlier: &usize| match (step.when, &rows[*earlier]) {
        (When::Success, row) => row.state == StepState::Succeeded || row.released_at.is_some(),
        (_, row) => row.state.has_ended(),
    };
    assert!(step.after.iter().all(allows_start), "a step started early");
}

/// Checks a step's counters, its quorum and its batch size against its turns.
fn check_rollout(rollout: &Rollout, row: &StepRow, turns: &[&Turn]) {
    let mut tally = Tally::default();
    for turn in turns {
        *tally.get_mut(turn.state) += 1;
    }
    assert_eq!(tally, row.tally, "the counters are wrong");
    let has_remedy = turns.iter().any(|turn| turn.note.is_some());
    if let Some(quorum) = &rollout.quorum
        && row.released_at.is_some()
        && !has_remedy
    {
        let waited_long_enough =
            row.released_at >= row.started_at.zip(quorum.deadline).map(|(start, deadline)| start + deadline);
        assert!(
            tally.succeeded >= quorum.nodes.at_least(tally.total()) || waited_long_enough,
            "a quorum was not reached"
        );
    }
    for group in turns.iter().map(|turn| &turn.group).collect::<BTreeSet<_>>() {
        let members: Vec<_> = turns.iter().filter(|turn| turn.group == *group).collect();
        // A node that a person retries runs in addition to the current wave, so it is not counted.
        let busy = members.iter().filter(|turn| turn.state.holds_node() && turn.note.is_none()).count() as u32;
        let size = members.len() as u32;
        let largest_batch = rollout.batch.iter().map(|share| share.at_least(size)).max().unwrap_or(size);
        assert!(busy <= largest_batch, "a batch is exceeded");
    }
}
