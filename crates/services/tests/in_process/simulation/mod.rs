//! Random workflows through the real driver and store, while agents fail, the server crashes and a person interferes.
//!
//! The engine has a quicker simulation of its own, with a driver in memory. This one covers what that leaves out: how
//! steps choose their nodes, what is stored, and what reaches the agents. `THENWARD_DRIVER_SEEDS` sets the number of
//! seeds.

mod rules;
mod workflows;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use thenward_model::core::list::{MAX_LIMIT, Paging};
use thenward_model::executions::execution::{
    Control, Execution, ExecutionId, ExecutionState, StepNode, StepNodeAction, TurnState, Verdict,
};
use thenward_model::executions::protocol::JobEnding;
use thenward_services::Error;

use self::rules::Rules;
use self::workflows::{pick, random_workflow};
use crate::harness::{self, ADMIN, Site};

const SEEDS: u64 = 24;
const NODES: [&str; 5] = ["a1", "a2", "a3", "b1", "b2"];

#[test]
fn every_execution_keeps_the_rules_and_ends_on_sqlite() {
    simulate_seeds(seed_count(), Site::on_sqlite);
}

#[cfg(feature = "lab")]
#[test]
fn every_execution_keeps_the_rules_and_ends_on_postgres() {
    simulate_seeds(seed_count() / 2, Site::on_postgres);
}

fn seed_count() -> u64 {
    std::env::var("THENWARD_DRIVER_SEEDS").map_or(SEEDS, |count| count.parse().unwrap())
}

fn simulate_seeds<F: Future<Output = Site> + 'static>(seeds: u64, open_site: fn() -> F) {
    let mut endings = BTreeMap::<ExecutionState, u64>::new();
    for seed in 0..seeds {
        // The test's output is shown only if it fails, and then ends with the seed that did.
        println!("seed {seed}");
        for state in harness::run(async move { simulate(open_site().await, Rng::with_seed(seed)).await }) {
            *endings.entry(state).or_default() += 1;
        }
    }
    // A simulation in which everything failed at once would prove nothing.
    assert_eq!(endings.len(), 3, "{endings:?}");
}

/// Runs one seed, and gives the states in which its executions ended.
async fn simulate(mut site: Site, mut rng: Rng) -> Vec<ExecutionState> {
    site.cap = rng.bool().then(|| rng.u32(1..4));
    site.restart().await;
    site.add_nodes(&NODES).await;
    site.converge("a1", JobEnding::Failed).await;
    site.save("inner", &random_workflow(&mut rng, None)).await;
    for _ in 0..rng.usize(1..4) {
        site.start(&random_workflow(&mut rng, Some("inner"))).await;
    }

    let mut rules = Rules::default();
    for _ in 0..rng.usize(..40) {
        disturb(&mut site, &mut rng).await;
        site.settle().await;
        rules.check(&site).await;
    }
    for _ in 0..300 {
        let executions = executions(&site).await;
        if executions.iter().all(|execution| execution.state.has_ended()) {
            assert_eq!(site.store.read().nodes_held().await.unwrap(), [], "a node stays held");
            return executions.iter().map(|execution| execution.state).collect();
        }
        recover(&mut site, &executions).await;
        rules.check(&site).await;
    }
    panic!("an execution never ends: {:#?}", executions(&site).await);
}

/// Makes one random thing happen.
async fn disturb(site: &mut Site, rng: &mut Rng) {
    let busy = rng.choice(site.busy_nodes()).map(str::to_owned);
    let node = pick(rng, &NODES);
    match (rng.u8(..40), busy) {
        (0..16, Some(busy)) => site.agent(&busy).finish(JobEnding::Succeeded).await,
        (16..21, Some(busy)) => site.agent(&busy).finish(JobEnding::Failed).await,
        (21, Some(busy)) => site.agent(&busy).finish(JobEnding::Unknown).await,
        (22..24, Some(busy)) => {
            // The server stores the result, and crashes before it can start whatever follows.
            site.agent(&busy).finish(JobEnding::Succeeded).await;
            site.run_task("agent-messages").await.unwrap();
            site.restart().await;
        }
        (24..26, _) => {
            if let Some(position) = rng.choice(0..site.agent(node).journal.len()) {
                site.agent(node).report_on(position).await;
            }
        }
        (26, _) => site.disconnect(node).await,
        (27..29, _) => site.connect(node).await,
        (29..36, _) => interfere(site, rng).await,
        _ => site.advance(Duration::from_secs(pick(rng, &[1, 3, 10, 45, 400]))).await,
    }
}

/// A person does something to an execution, whether or not that makes sense now.
async fn interfere(site: &mut Site, rng: &mut Rng) {
    let execution = rng.choice(executions(site).await).unwrap();
    let id = execution.id;
    let use_cases = &site.services.executions;
    let answer = match (rng.u8(..8), rng.choice(turns(site, id).await)) {
        (0..3, Some(turn)) => {
            let remedy = pick(rng, &[StepNodeAction::Retry, StepNodeAction::Skip]);
            use_cases.remedy_node(ADMIN, id, (&turn.step, &turn.node), remedy, None).await
        }
        (3, _) => use_cases.answer_step(ADMIN, id, &pick(rng, &execution.steps).name, rng.bool(), None).await,
        _ => {
            let controls = [Control::Pause, Control::Resume, Control::Resume, Control::Cancel, Control::Abandon];
            use_cases.control_execution(ADMIN, id, pick(rng, &controls)).await
        }
    };
    assert!(matches!(answer, Ok(_) | Err(Error::Conflict(_))), "{answer:?}");
}

/// Takes one step towards the end: no more faults, and a person who answers every question.
async fn recover(site: &mut Site, executions: &[Execution]) {
    for name in NODES {
        if !site.agent(name).is_connected() && site.agent(name).hang_up_reason.is_none() {
            site.connect(name).await;
        }
    }
    let busy: Vec<_> = site.busy_nodes().into_iter().map(str::to_owned).collect();
    for name in &busy {
        site.finish(name, JobEnding::Succeeded).await;
    }
    if !busy.is_empty() {
        return;
    }
    site.advance(Duration::from_secs(30)).await;
    let use_cases = site.services.executions.clone();
    for execution in executions.iter().filter(|execution| !execution.state.has_ended()) {
        let id = execution.id;
        for turn in turns(site, id).await {
            // Any of these may be refused, because the one before it has ended the execution.
            if turn.state == TurnState::Unknown {
                use_cases.settle_job(ADMIN, id, turn.jobs.last().unwrap().id, Verdict::Succeeded).await.ok();
            } else if turn.state == TurnState::Deferred {
                use_cases.remedy_node(ADMIN, id, (&turn.step, &turn.node), StepNodeAction::Skip, None).await.ok();
            }
        }
        if site.state(id).await == ExecutionState::Paused {
            use_cases.control_execution(ADMIN, id, Control::Resume).await.ok();
        }
    }
    site.settle().await;
}

async fn executions(site: &Site) -> Vec<Execution> {
    site.services.executions.executions(ADMIN, None, None, &Paging::first(MAX_LIMIT)).await.unwrap().items
}

async fn turns(site: &Site, id: ExecutionId) -> Vec<StepNode> {
    site.services.executions.step_nodes(ADMIN, id, None, None, &Paging::first(MAX_LIMIT)).await.unwrap().items
}
