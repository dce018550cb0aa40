use std::sync::Arc;
use std::time::Duration;

use chrono::DateTime;
use thenward_pki::Sealer;
use thenward_store::{Clock, Location, Store};
use tokio::sync::mpsc;

use super::{Runner, Task};
use crate::{Core, Error, Result};

enum Round {
    Succeed,
    Fail,
    Panic,
}

/// A task whose every round waits to be told how it ends. It reports each time that it starts to wait.
struct Scripted {
    rounds: mpsc::UnboundedReceiver<Round>,
    waiting: mpsc::UnboundedSender<()>,
}

#[async_trait::async_trait]
impl Task for Scripted {
    fn name(&self) -> String {
        "scripted".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        self.waiting.send(()).unwrap();
        match self.rounds.recv().await.unwrap() {
            Round::Succeed => Ok(Duration::ZERO),
            Round::Fail => Err(Error::internal("as scripted")),
            Round::Panic => panic!("as scripted"),
        }
    }

    fn max_backoff(&self) -> Duration {
        Duration::ZERO
    }
}

struct Fixture {
    core: Arc<Core>,
    runner: Runner,
    rounds: mpsc::UnboundedSender<Round>,
    waiting: mpsc::UnboundedReceiver<()>,
    _folder: tempfile::TempDir,
}

impl Fixture {
    async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&Location::in_folder(folder.path())).await.unwrap();
        let store = store.with_clock(Clock::manual(DateTime::UNIX_EPOCH));
        let core = Core::new(store, Sealer::derived_from(b"test"), Default::default(), Default::default());
        let runner = Runner::new(core.clone(), Default::default(), Default::default());
        let (rounds, rounds_receiver) = mpsc::unbounded_channel();
        let (waiting_sender, mut waiting) = mpsc::unbounded_channel();
        runner.spawn(Box::new(Scripted { rounds: rounds_receiver, waiting: waiting_sender }));
        waiting.recv().await;
        Self { core, runner, rounds, waiting, _folder: folder }
    }

    async fn play(&mut self, round: Round) {
        self.rounds.send(round).unwrap();
        self.waiting.recv().await;
    }
}

#[tokio::test]
async fn a_task_is_failing_after_half_a_minute_of_failures_and_until_it_succeeds() {
    let mut fixture = Fixture::start().await;
    for _ in 0..5 {
        fixture.play(Round::Fail).await;
    }
    assert!(fixture.core.task_health().failing().is_empty());

    fixture.core.store().clock().advance(Duration::from_secs(30));
    fixture.play(Round::Fail).await;
    assert_eq!(fixture.core.task_health().failing(), ["scripted"]);

    fixture.play(Round::Succeed).await;
    assert!(fixture.core.task_health().failing().is_empty());
    assert_eq!(fixture.core.task_health().all()["scripted"].last_success, Some(fixture.core.now()));
}

#[tokio::test]
async fn a_panic_in_a_task_is_fatal_to_the_process() {
    let mut fixture = Fixture::start().await;
    fixture.play(Round::Panic).await;
    assert_eq!(fixture.runner.fatal_error().await, "The background task “scripted” panicked");
}
