//! Makes the second submit of a form get the first one's answer, and do nothing more.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::OnceCell;

use crate::Answer;
use crate::failure::Result;

/// How long an answer is kept. An answer can hold a new secret, so it is kept only in memory.
const LIFETIME: Duration = Duration::from_secs(600);
const MAX_SUBMITS: usize = 2000;

/// The recent submits of forms to this server, oldest first.
#[derive(Default)]
pub struct Repeats(Mutex<VecDeque<Submit>>);

struct Submit {
    digest: String,
    at: Instant,
    answer: Arc<OnceCell<Answer>>,
}

impl Repeats {
    /// Runs `action`, unless a submit with the same digest has changed something. A repeat waits for the first to end.
    pub(crate) async fn once(&self, digest: String, action: impl Future<Output = Result<Answer>>) -> Result<Answer> {
        // A refusal or a preview has changed nothing, so it leaves the cell empty and the form may be sent again.
        let only_if_done = async || match action.await {
            Ok(answer) if answer.is_done => Ok(answer),
            other => Err(other),
        };
        match self.cell(digest).get_or_try_init(only_if_done).await {
            Ok(answer) => Ok(answer.clone()),
            Err(other) => other,
        }
    }

    fn cell(&self, digest: String) -> Arc<OnceCell<Answer>> {
        let mut submits = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // Refusals are dropped first, so that a flood of them cannot push out an answer.
        let is_in_use = |answer: &Arc<OnceCell<Answer>>| answer.initialized() || Arc::strong_count(answer) > 1;
        submits.retain(|submit| submit.at.elapsed() < LIFETIME && is_in_use(&submit.answer));
        if let Some(earlier) = submits.iter().find(|submit| submit.digest == digest) {
            return earlier.answer.clone();
        }
        if submits.len() == MAX_SUBMITS {
            submits.pop_front();
        }
        let answer = Arc::<OnceCell<Answer>>::default();
        submits.push_back(Submit { digest, at: Instant::now(), answer: answer.clone() });
        answer
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;
    use crate::Failure;

    #[tokio::test]
    async fn an_action_runs_once_unless_it_changed_nothing() {
        let runs_for_two_submits = async |outcome: Result<Answer>| {
            let repeats = Repeats::default();
            let runs = AtomicU32::new(0);
            let action = async || {
                runs.fetch_add(1, Ordering::Relaxed);
                tokio::task::yield_now().await;
                outcome.clone()
            };
            let (first, second) = tokio::join!(repeats.once("a".into(), action()), repeats.once("a".into(), action()));
            assert_eq!(first.is_ok(), second.is_ok());
            runs.into_inner()
        };
        assert_eq!(runs_for_two_submits(Ok(Answer::done("Saved."))).await, 1);
        assert_eq!(runs_for_two_submits(Ok(Answer::preview("It would move 1 node."))).await, 2);
        assert_eq!(runs_for_two_submits(Err(Failure::invalid("No"))).await, 2);
    }
}
