//! The calls to one provider that are in flight.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use chrono::{DateTime, Utc};
use thenward_cloud::provider::{Failure, Instance, Order, Provider};
use tokio::sync::Semaphore;
use tokio::task::{JoinError, JoinSet};

const MAX_CALLS_IN_FLIGHT: usize = 8;
const MAX_LOOKUPS_IN_FLIGHT: usize = 4;

/// Makes calls to a provider in the background, and keeps their answers. Dropping it aborts the calls.
pub(super) struct Calls {
    provider: Arc<dyn Provider>,
    in_flight: JoinSet<Answer>,
    /// The lookups by id. They have their own limit, so that slow ones do not delay creating or destroying machines.
    lookups: JoinSet<Answer>,
    lookup_slots: Arc<Semaphore>,
    /// The marks of the machines that have a lookup whose answer has not been taken yet.
    marks_in_lookup: HashSet<String>,
    /// The answers that arrived between rounds.
    arrived: VecDeque<Answer>,
    /// The machines that have a call whose answer has not been taken yet.
    busy: HashSet<String>,
    /// When each machine whose last call failed may have its next.
    retry_at: HashMap<String, Instant>,
}

/// How a call ended.
pub(super) enum Answer {
    Listed {
        asked_at: DateTime<Utc>,
        result: Result<Vec<Instance>, Failure>,
    },
    Created {
        name: String,
        result: Result<Instance, Failure>,
    },
    Destroyed {
        name: String,
        result: Result<(), Failure>,
    },
    /// The provider has said whether a machine is gone. The machine was missing from the list of `listed_at`.
    LookedUp {
        mark: String,
        listed_at: DateTime<Utc>,
        result: Result<bool, Failure>,
    },
    /// A call to destroy a surplus instance has ended. If it failed, the next list finds the instance again.
    SurplusHandled,
}

impl Answer {
    /// Masks our own secrets in the provider's words, which may quote the user-data that it was given.
    fn masked(mut self) -> Self {
        let texts = match &mut self {
            Self::Listed { result: Ok(all), .. } => all.iter_mut().filter_map(|it| it.fault.as_mut()).collect(),
            Self::Created { result: Ok(instance), .. } => Vec::from_iter(&mut instance.fault),
            Self::Listed { result: Err(failure), .. }
            | Self::Created { result: Err(failure), .. }
            | Self::LookedUp { result: Err(failure), .. }
            | Self::Destroyed { result: Err(failure), .. } => {
                let (Failure::Refused(why) | Failure::Throttled(why) | Failure::Unknown(why)) = failure;
                vec![why]
            }
            Self::Destroyed { result: Ok(()), .. } | Self::LookedUp { result: Ok(_), .. } | Self::SurplusHandled => {
                Vec::new()
            }
        };
        for text in texts {
            *text = thenward_wire::mask::text(text).into_owned();
        }
        self
    }
}

impl Calls {
    pub fn new(provider: Arc<dyn Provider>) -> Self {
        Self {
            provider,
            in_flight: JoinSet::new(),
            lookups: JoinSet::new(),
            lookup_slots: Arc::new(Semaphore::new(MAX_LOOKUPS_IN_FLIGHT)),
            marks_in_lookup: HashSet::new(),
            arrived: VecDeque::new(),
            busy: HashSet::new(),
            retry_at: HashMap::new(),
        }
    }

    /// How many more calls to create or destroy may be started now.
    pub fn free_slots(&self) -> usize {
        MAX_CALLS_IN_FLIGHT.saturating_sub(self.in_flight.len())
    }

    /// Whether a machine has a call in flight, or had one fail a moment ago.
    pub fn is_busy_with(&self, name: &str) -> bool {
        self.busy.contains(name) || self.retry_at.contains_key(name)
    }

    /// Counts a machine as busy until `retry_at`.
    pub fn back_off(&mut self, name: &str, retry_at: Instant) {
        self.retry_at.insert(name.to_owned(), retry_at);
    }

    /// Frees the machines whose backoff is over.
    pub fn end_backoffs(&mut self, now: Instant) {
        self.retry_at.retain(|_, at| *at > now);
    }

    pub fn list(&mut self, asked_at: DateTime<Utc>) {
        let provider = self.provider.clone();
        self.in_flight.spawn(async move { Answer::Listed { asked_at, result: provider.list().await } });
    }

    pub fn create(&mut self, order: Order) {
        let provider = self.provider.clone();
        self.busy.insert(order.name.clone());
        self.in_flight.spawn(async move {
            let result = provider.create(&order).await;
            Answer::Created { name: order.name, result }
        });
    }

    pub fn destroy(&mut self, name: &str, instance: Instance) {
        let provider = self.provider.clone();
        let name = name.to_owned();
        self.busy.insert(name.clone());
        self.in_flight.spawn(async move { Answer::Destroyed { name, result: provider.destroy(&instance).await } });
    }

    /// Asks whether the instance `id` is gone, unless that is being asked already. Lookups take turns for the slots.
    pub fn look_up(&mut self, mark: &str, id: &str, listed_at: DateTime<Utc>) {
        if !self.marks_in_lookup.insert(mark.to_owned()) {
            return;
        }
        let provider = self.provider.clone();
        let slots = self.lookup_slots.clone();
        let mark = mark.to_owned();
        let id = id.to_owned();
        self.lookups.spawn(async move {
            let _slot = slots.acquire().await;
            Answer::LookedUp { mark, listed_at, result: provider.is_gone(&id).await }
        });
    }

    /// Destroys an instance that Thenward made, but that is no machine's own.
    pub fn destroy_surplus(&mut self, instance: Instance) {
        let provider = self.provider.clone();
        self.in_flight.spawn(async move {
            if let Err(why) = provider.destroy(&instance).await {
                tracing::warn!("Cannot destroy the spare {}: {why}", instance.id);
            }
            Answer::SurplusHandled
        });
    }

    /// Takes the answer of a call that has ended, if there is one. Its machine is then no longer busy.
    pub fn next_answer(&mut self) -> Option<Answer> {
        let answer = match self.arrived.pop_front() {
            Some(answer) => answer,
            None => propagate_panic(self.in_flight.try_join_next().or_else(|| self.lookups.try_join_next())?),
        };
        if let Answer::LookedUp { mark, .. } = &answer {
            self.marks_in_lookup.remove(mark);
        }
        if let Answer::Created { name, .. } | Answer::Destroyed { name, .. } = &answer {
            self.busy.remove(name);
        }
        Some(answer.masked())
    }

    /// Waits until a call has ended. The answer is kept in the poll that receives it, so dropping this loses none.
    pub async fn wait_for_answer(&mut self) {
        let joined = tokio::select! {
            Some(joined) = self.in_flight.join_next() => joined,
            Some(joined) = self.lookups.join_next() => joined,
            else => std::future::pending().await,
        };
        self.arrived.push_back(propagate_panic(joined));
    }
}

/// No call is aborted while its set lives, so an error is a panic.
fn propagate_panic(joined: Result<Answer, JoinError>) -> Answer {
    joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
