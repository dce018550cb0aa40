//! Runs random workflows on a fleet whose messages are lost, repeated and late, while a person intervenes at random.
//!
//! The engine is rebuilt from its rows for every input, and the invariants are checked on those rows after each one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use thenward_model::executions::execution::{
    Control, ExecutionId, ExecutionState, StepNodeAction, StepState, Tally, TurnState, Verdict,
};
use thenward_model::executions::protocol::JobEnding;
use thenward_model::executions::workflow::{Rollout, Step, When};
use thenward_model::fleet::node::NodeId;

use super::world::World;
use crate::{StepRow, Turn};

/// The number of simulations, unless `THENWARD_SEEDS` gives another.
const SEEDS: u64 = 3000;
const ROLES: [&str; 2] = ["a", "b"];

#[test]
fn every_execution_keeps_the_rules_and_ends() {
    let seeds = std::env::var("THENWARD_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let mut endings = BTreeMap::<_, u64>::new();
    for seed in 0..seeds {
        let world =
            std::panic::catch_unwind(|| simulate(&mut Rng::with_seed(seed))).unwrap_or_else(|_| panic!("seed {seed}"));
        for (row, _) in world.executions.values() {
            *endings.entry(row.state).or_default() += 1;
        }
    }
    // A simulation in which everything failed at once would prove nothing.
    assert!(endings.len() == 3 && endings.values().all(|count| *count > seeds / 10), "{endings:?}");
}

/// Starts a few executions, applies random inputs, and then checks that all executions end once the faults stop.
fn simulate(rng: &mut Rng) -> World {
    let roles: Vec<_> = (0..rng.usize(2..9)).map(|_| pick(rng, &ROLES)).collect();
    let mut world = World::with_roles(&roles);
    world.cap = rng.bool().then(|| rng.u32(1..4));
    world.library.0.insert("inner".into(), (1, random_workflow(rng, false)));
    let mut checker = InvariantChecker::default();
    for _ in 0..rng.usize(1..4) {
        world.start(&random_workflow(rng, true));
        checker.check(&world);
    }
    for _ in 0..rng.usize(..80) {
        apply_random_input(&mut world, rng);
        checker.check(&world);
    }
    for _ in 0..500 {
        if world.executions.values().all(|(row, _)| row.state.has_ended()) {
            assert!(world.turns.values().all(|turn| !turn.state.holds_node()), "a node stays held");
            return world;
        }
        make_progress(&mut world);
        checker.check(&world);
    }
    panic!("an execution never ends: {:#?}", world.executions);
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// The source of a random workflow. If `may_call` is set, its steps may run the workflow `inner`.
fn random_workflow(rng: &mut Rng, may_call: bool) -> String {
    let mut steps = serde_json::Map::new();
    for number in 0..rng.usize(1..6) {
        let mut step = match rng.u8(..12) {
            0 => json!({ "wait": "30s" }),
            1 => json!({ "approval": "Go?", "timeout": "3m" }),
            2 if may_call => json!({ "workflow": "inner" }),
            _ => random_rollout(rng),
        };
        let after: Vec<_> = (0..number).filter(|_| rng.bool()).map(|earlier| format!("s{earlier}")).collect();
        if !after.is_empty() {
            step["when"] = pick(rng, &["success", "success", "success", "failure", "always"]).into();
            step["after"] = after.into();
        }
        steps.insert(format!("s{number}"), step);
    }
    json!({ "overlap": pick(rng, &["allow", "allow", "queue"]), "steps": steps }).to_string()
}

/// A random step that acts on nodes.
fn random_rollout(rng: &mut Rng) -> Value {
    let actions: Vec<_> = (0..rng.usize(1..3)).map(|_| pick(rng, &["converge", "reboot"])).collect();
    let nodes = format!("role = \"{}\"", pick(rng, &ROLES));
    let mut step = json!({ "nodes": nodes, "allow_empty": true, "timeout": "5m", "do": actions });
    let options = [
        json!({ "batch": pick(rng, &[json!(1), json!(2), json!("50%"), json!([1, "50%"])]) }),
        json!({ "per": "facts.rack" }),
        json!({ "tolerate": 1 }),
        json!({ "retries": 1 }),
        json!({ "min_healthy": 1 }),
        json!({ "quorum": "50%", "deadline": "2m", "at_deadline": pick(rng, &["fail", "continue"]) }),
        json!({ "window": "00:02-23:59" }),
    ];
    // Each option is set in one of `odds` steps.
    for (odds, option) in [2, 4, 2, 4, 5, 4, 10].into_iter().zip(options) {
        if rng.u8(..odds) == 0 {
            step.as_object_mut().unwrap().extend(option.as_object().cloned().unwrap());
        }
    }
    if step.get("quorum").is_some() {
        step.as_object_mut().unwrap().remove("tolerate");
    }
    step
}

/// Applies one random input: a node's report, a lost or restored connection, a person's request, or passing time.
fn apply_random_input(world: &mut World, rng: &mut Rng) {
    let node = NodeId(rng.i64(0..world.roles.len() as i64));
    let id = ExecutionId(rng.i64(1..=world.executions.len() as i64));
    let step = rng.usize(..world.executions[&id].1.len());
    let turn = rng.choice(world.turns.keys().copied());
    // Reports are mostly about open jobs. The rest are about any job, which makes them late or repeated.
    let jobs = if rng.u8(..5) > 0 { world.open_jobs() } else { world.job_order.clone() };
    let choice = rng.u8(..48);
    let job = rng.choice(jobs).filter(|job| world.job(*job).offered);
    // A person's random request is often refused, which is as much a part of the test.
    match (choice, job, turn) {
        (0..8, Some(job), _) => world.started(job),
        (8..26, Some(job), _) => world.finished(job, JobEnding::Succeeded),
        (26..30, Some(job), _) => world.finished(job, JobEnding::Failed),
        (30, Some(job), _) => world.finished(job, JobEnding::Unknown),
        (31..33, ..) => {
            world.offline.insert(node);
        }
        (33..35, ..) => world.reconnect(node),
        (35, ..) => {
            world.control(id, Control::Pause).ok();
        }
        (36..39, ..) => {
            world.control(id, Control::Resume).ok();
        }
        (39, ..) => {
            world.control(id, pick(rng, &[Control::Cancel, Control::Cancel, Control::Abandon])).ok();
        }
        (40..44, _, Some(key)) => {
            world.remedy(key, pick(rng, &[StepNodeAction::Retry, StepNodeAction::Retry, StepNodeAction::Skip])).ok();
        }
        (44..46, ..) => {
            world.input(id, |engine| engine.handle_approval(step, rng.bool(), "ops", None)).ok();
        }
        _ => world.advance_time(Duration::from_secs(pick(rng, &[1, 1, 3, 10, 45]))),
    }
}

/// Reconnects every node, and applies one input that brings the executions closer to their end.
fn make_progress(world: &mut World) {
    for node in world.offline.clone() {
        world.reconnect(node);
    }
    let first_in = |world: &World, state| world.turns.iter().find(|(_, turn)| turn.state == state).map(|(key, _)| *key);
    let paused = world.executions.values().map(|(row, _)| row).find(|row| row.paused_by.is_some()).map(|row| row.id);
    if let Some(key) = first_in(world, TurnState::Unknown) {
        let turn = world.turn(key);
        world.input(key.0, |engine| engine.handle_verdict(turn, Verdict::Succeeded, "ops")).unwrap();
    } else if let Some(id) = paused {
        world.control(id, Control::Resume).unwrap();
    } else if let Some(job) =
        world.open_jobs().into_iter().find(|job| world.turn_of(*job).is_some_and(|turn| turn.state.holds_node()))
    {
        world.finished(job, JobEnding::Succeeded);
    } else {
        let seconds = if first_in(world, TurnState::Deferred).is_some() { 1 } else { 30 };
        world.advance_time(Duration::from_secs(seconds));
        // With nothing running, only failed nodes can keep a turn deferred. That never ends unless it is skipped.
        let is_idle = world.turns.values().all(|turn| !turn.state.holds_node());
        if is_idle && let Some(key) = first_in(world, TurnState::Deferred) {
            world.remedy(key, StepNodeAction::Skip).ok();
            world.advance_time(Duration::from_secs(5));
        }
    }
}

/// Checks the engine's invariants after each input. It remembers enough to tell what the input changed.
#[derive(Default)]
struct InvariantChecker {
    /// The steps that have been seen to start, by execution and position.
    started: BTreeSet<(ExecutionId, usize)>,
    /// How many of the world's jobs have been checked.
    jobs_seen: usize,
    /// The actions that have succeeded, by execution, step, node and position of the action.
    done: BTreeSet<(ExecutionId, usize, NodeId, usize)>,
}

impl InvariantChecker {
    fn check(&mut self, world: &World) {
        let mut held = BTreeSet::new();
        for turn in world.turns.values().filter(|turn| turn.state.holds_node()) {
            assert!(held.insert(turn.node.id), "a node has two holders");
        }
        assert!(world.cap.is_none_or(|cap| world.slots_taken() <= cap), "the cap is exceeded");
        self.check_new_jobs(world);
        for (id, (execution, rows)) in &world.executions {
            for (position, (step, row)) in execution.workflow.steps.iter().zip(rows).enumerate() {
                if row.started_at.is_some() && self.started.insert((*id, position)) {
                    assert!(execution.behind.is_none(), "a queued execution started");
                    check_start(step, rows);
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
        }
        self.jobs_seen = world.job_order.len();
        for (key, turn) in &world.turns {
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
