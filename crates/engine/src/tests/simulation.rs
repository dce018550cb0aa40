//! Random workflows on a fleet whose messages are lost, repeated and late.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use thenward_model::execution::{Control, StepState, Tally, TurnState, Verdict};
use thenward_model::node::NodeId;
use thenward_model::protocol::Ending;

use super::world::World;

const SEEDS: u64 = 2000;
const ROLES: [&str; 3] = ["a", "b", "c"];

#[test]
fn every_execution_keeps_the_rules_and_ends() {
    let seeds = std::env::var("THENWARD_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let outcome = std::panic::catch_unwind(|| simulate(&mut Rng::with_seed(seed)));
        assert!(outcome.is_ok(), "seed {seed}");
    }
}

fn simulate(rng: &mut Rng) {
    let roles: Vec<_> = (0..rng.usize(2..8)).map(|_| ROLES[rng.usize(..ROLES.len())]).collect();
    let mut world = World::with_roles(&roles);
    for _ in 0..rng.usize(1..4) {
        world.start(&random_workflow(rng));
    }
    for _ in 0..rng.usize(..80) {
        disturb(&mut world, rng);
        check(&world);
    }
    calm_down(&mut world);
    assert!(world.turns.values().all(|turn| !turn.state.holds_node()), "a node stays held");
}

fn random_workflow(rng: &mut Rng) -> String {
    let mut source = String::from("steps:\n");
    for step in 0..rng.usize(1..6) {
        let after: Vec<_> = (0..step).filter(|_| rng.bool()).map(|earlier| format!("s{earlier}")).collect();
        source += &format!(
            "  s{step}: {{ after: [{}], nodes: role = \"{}\", allow_empty: {}, batch: {}, tolerate: {}, timeout: 5m, do: [{}] }}\n",
            after.join(", "),
            ROLES[rng.usize(..ROLES.len())],
            rng.u8(..4) > 0,
            ["1", "2", "50%", "100%"][rng.usize(..4)],
            rng.u8(..2),
            vec!["converge"; rng.usize(1..3)].join(", "),
        );
    }
    source
}

fn disturb(world: &mut World, rng: &mut Rng) {
    let node = NodeId(rng.i64(0..world.roles.len() as i64));
    let Some(id) = rng.choice(world.executions.keys().copied()) else { return };
    // Mostly an open job; otherwise any, which makes a late or repeated message.
    let jobs = if rng.u8(..5) > 0 { world.open_jobs() } else { world.made.clone() };
    let job = rng.choice(jobs).filter(|job| world.jobs[job].1.offered);
    match (rng.u8(..40), job) {
        (0..8, Some(job)) => world.started(job),
        (8..26, Some(job)) => world.finished(job, Ending::Succeeded),
        (26..29, Some(job)) => world.finished(job, Ending::Failed),
        (29, Some(job)) => world.finished(job, Ending::Unknown),
        (30..32, _) => drop(world.offline.insert(node)),
        (32..34, _) => world.reconnect(node),
        (34, _) => drop(world.control(id, Control::Pause)),
        (35..37, _) => drop(world.control(id, Control::Resume)),
        (37, _) if rng.u8(..3) == 0 => drop(world.control(id, Control::Cancel)),
        _ => world.pass(Duration::from_secs(rng.u64(..100))),
    }
}

/// No more faults, and a person who answers every question.
fn calm_down(world: &mut World) {
    for _ in 0..200 {
        let open: Vec<_> = world.executions.values().map(|(row, _)| row).filter(|row| !row.state.has_ended()).collect();
        let Some(id) = open.first().map(|row| row.id) else { return };
        world.offline.clone().into_iter().for_each(|node| world.reconnect(node));
        if let Some(key) = world.turns.iter().find(|(_, turn)| turn.state == TurnState::Unknown).map(|(key, _)| *key) {
            let turn = world.turn(key);
            world.input(key.0, |machine| machine.handle_verdict(turn, Verdict::Succeeded, "ops")).unwrap();
        }
        world.control(id, Control::Resume).ok();
        world.open_jobs().into_iter().for_each(|job| world.finished(job, Ending::Succeeded));
        check(world);
    }
    panic!("an execution never ends: {:#?}", world.executions);
}

fn check(world: &World) {
    let mut held = BTreeSet::new();
    for turn in world.turns.values().filter(|turn| turn.state.holds_node()) {
        assert!(held.insert(turn.node.id), "a node has two holders");
    }
    for (id, (execution, rows)) in &world.executions {
        for (position, (step, row)) in execution.workflow.steps.iter().zip(rows).enumerate() {
            let mut tally = Tally::default();
            for (_, turn) in world.turns.iter().filter(|(key, _)| (key.0, key.1) == (*id, position)) {
                *tally.get_mut(turn.state) += 1;
            }
            assert_eq!(tally, row.tally, "the counters are wrong");
            assert!(tally.under_way() <= step.batch.size(tally.total()), "a batch is exceeded");
            let released = step.after.iter().all(|earlier| rows[*earlier].state == StepState::Succeeded);
            assert!(released || tally.total() == 0, "a step started early");
        }
    }
}
