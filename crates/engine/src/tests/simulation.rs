//! Runs random workflows on a fleet whose messages are lost, repeated and late, while a person intervenes at random.
//!
//! Each simulation begins three minutes before the clocks change in Berlin, and the server's clock jumps at random too.
//! The engine is rebuilt from its rows for every input, and the invariants are checked on those rows after each one.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use thenward_model::executions::blackout::{Blackout, NamedBlackout};
use thenward_model::executions::execution::{Control, ExecutionId, ExecutionState, StepNodeAction, TurnState, Verdict};
use thenward_model::executions::protocol::JobEnding;
use thenward_model::fleet::node::NodeId;

use super::invariants::InvariantChecker;
use super::world::World;
use crate::Time;

/// The number of simulations, unless `THENWARD_SEEDS` gives another.
const SEEDS: u64 = 3000;
const ROLES: [&str; 2] = ["a", "b"];
const BLACKOUT_WINDOW: &str = "sun 02:58-03:03 Europe/Berlin";
/// The days on which Berlin's clocks change at 01:00 UTC, each with the spans of [`BLACKOUT_WINDOW`] in UTC.
const DAYS: [(&str, &[[&str; 2]]); 2] =
    [("2026-03-29", &[["01:00", "01:03"]]), ("2026-10-25", &[["00:58", "01:00"], ["01:58", "02:03"]])];

#[test]
fn every_execution_keeps_the_rules_and_ends() {
    let seeds = std::env::var("THENWARD_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let mut endings = BTreeMap::<_, u64>::new();
    let mut cases = BTreeMap::<_, u64>::new();
    for seed in 0..seeds {
        let (world, checker) =
            std::panic::catch_unwind(|| simulate(&mut Rng::with_seed(seed))).unwrap_or_else(|_| panic!("seed {seed}"));
        for (row, _) in world.executions.values() {
            *endings.entry(row.state).or_default() += 1;
        }
        for case in checker.cases {
            *cases.entry(case).or_default() += 1;
        }
    }
    // A simulation in which everything failed at once would prove nothing.
    assert!(endings.len() == 3 && endings.values().all(|count| *count > seeds / 10), "{endings:?}");
    assert!(cases.len() == 5 && cases.values().all(|count| *count > seeds / 200), "{cases:?}");
}

/// Starts a few executions, applies random inputs, and then checks that all executions end once the faults stop.
fn simulate(rng: &mut Rng) -> (World, InvariantChecker) {
    let roles: Vec<_> = (0..rng.usize(2..9)).map(|_| pick(rng, &ROLES)).collect();
    let mut world = World::with_roles(&roles);
    world.cap = rng.bool().then(|| rng.u32(1..4));
    world.library.0.insert("inner".into(), (1, random_workflow(rng, false)));
    let mut checker = InvariantChecker::default();
    let (day, spans) = pick(rng, &DAYS);
    let time = |clock: &str| format!("{day}T{clock}:00Z").parse::<Time>().unwrap();
    world.now = time("00:57");
    if rng.bool() {
        let blackout = Blackout {
            window: Some(BLACKOUT_WINDOW.into()),
            nodes: Some("role = \"a\"".into()),
            ..Blackout::default()
        };
        world.blackouts.push(NamedBlackout { name: "freeze".into(), blackout });
        checker.blackout_of_role_a = spans.iter().map(|[from, to]| time(from)..time(to)).collect();
    }
    for _ in 0..rng.usize(1..4) {
        let source = random_workflow(rng, true);
        match rng.u8(..4) {
            0 => world.start_at(&source, time(pick(rng, &["00:58", "01:00", "01:01"]))),
            _ => world.start(&source),
        };
        checker.check(&world);
    }
    for _ in 0..rng.usize(..80) {
        apply_random_input(&mut world, rng);
        checker.check(&world);
    }
    for _ in 0..500 {
        if world.executions.values().all(|(row, _)| row.state.has_ended()) {
            assert!(world.turns.values().all(|turn| !turn.state.holds_node()), "a node stays held");
            return (world, checker);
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
        json!({ "window": "00:59-00:50" }),
        json!({ "soak": "40s" }),
    ];
    // Each option is set in one of `odds` steps.
    for (odds, option) in [2, 4, 2, 4, 5, 4, 10, 3].into_iter().zip(options) {
        if rng.u8(..odds) == 0 {
            step.as_object_mut().unwrap().extend(option.as_object().cloned().unwrap());
        }
    }
    if step.get("quorum").is_some() {
        step.as_object_mut().unwrap().retain(|key, _| key != "tolerate" && key != "soak");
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
    let choice = rng.u8(..54);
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
        (46, ..) => {
            world.unwell.insert(node);
        }
        (47, ..) => world.set_clock_back(Duration::from_secs(pick(rng, &[2, 50]))),
        (48, ..) if rng.u8(..4) == 0 => {
            // The server was down, so nothing was woken in that time.
            world.now += Duration::from_secs(pick(rng, &[3600, 7200]));
            world.advance_time(Duration::ZERO);
        }
        _ => world.advance_time(Duration::from_secs(pick(rng, &[1, 1, 3, 10, 45]))),
    }
}

/// Reconnects every node, and applies one input that brings the executions closer to their end.
fn make_progress(world: &mut World) {
    for node in world.offline.clone() {
        world.reconnect(node);
    }
    world.unwell.clear();
    let first_in = |world: &World, state| world.turns.iter().find(|(_, turn)| turn.state == state).map(|(key, _)| *key);
    let paused =
        world.executions.values().map(|(row, _)| row).find(|row| row.state == ExecutionState::Paused).map(|row| row.id);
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
