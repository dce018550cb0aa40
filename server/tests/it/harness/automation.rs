//! Asks what triggers and subscriptions have done, and waits until they have no more to do.

use serde_json::Value;

use super::{Client, until};

/// A workflow that runs whenever a view is saved, to show how far triggers have read the events.
const BARRIER: &str = "{ steps: { end: { wait: 1ms } }, triggers: { event: view.saved, debounce: 0, rate: 1000/1s } }";

impl Client {
    /// Returns a workflow's executions, oldest first.
    pub async fn executions_of(&self, workflow: &str) -> Vec<Value> {
        let all = self.ok(&format!("executions?workflow={workflow}&limit=1000")).await;
        all["items"].as_array().unwrap().iter().rev().cloned().collect()
    }

    /// Waits until `count` executions of the workflow have succeeded, and asserts that there are no others.
    pub async fn until_runs(&self, workflow: &str, count: usize) -> Vec<Value> {
        until(&format!("{workflow} has run {count} times"), async || {
            let all = self.executions_of(workflow).await;
            assert!(all.len() <= count, "{all:#?}");
            (all.iter().filter(|it| it["state"] == "succeeded").count() == count).then_some(all)
        })
        .await
    }

    /// Returns the named trigger's status, or null if there is no such trigger.
    pub async fn trigger(&self, name: &str) -> Value {
        let all = self.ok("triggers").await;
        all["items"].as_array().unwrap().iter().find(|it| it["name"] == name).cloned().unwrap_or_default()
    }

    /// Waits until the trigger's reason for not running contains `reason`.
    pub async fn until_held(&self, trigger: &str, reason: &str) -> Value {
        until(&format!("{trigger} says {reason:?}"), async || {
            Some(self.trigger(trigger).await).filter(|it| it["reason"].as_str().is_some_and(|why| why.contains(reason)))
        })
        .await
    }

    /// Waits until the trigger has `count` pending events.
    pub async fn until_events_are_gathered(&self, trigger: &str, count: u64) {
        until(&format!("{trigger} has {count}"), async || {
            (self.trigger(trigger).await["pending"] == count).then_some(())
        })
        .await;
    }

    /// Waits for at least `count` events whose type starts with `kind`, and returns their messages.
    pub async fn until_events(&self, kind: &str, count: usize) -> Vec<String> {
        until(&format!("{count} of {kind}"), async || {
            Some(self.event_messages(kind).await).filter(|all| all.len() >= count)
        })
        .await
    }

    /// Waits until triggers have seen every event so far. Events are delivered in order, so once a trigger has acted on
    /// a new event, all earlier ones have been seen.
    pub async fn until_events_are_read(&self) {
        self.save("barrier", BARRIER).await;
        let before = self.executions_of("barrier").await.len();
        assert_eq!(self.put("views/barrier", "{}").await.0, 200);
        self.until_runs("barrier", before + 1).await;
    }

    /// Waits until no execution is running, and no trigger has anything to act on unless it is stopped.
    pub async fn until_settled(&self) {
        let look = async || {
            let mut triggers = self.ok("triggers").await["items"].take();
            let running = self.ok("executions?state=running").await;
            triggers.as_array_mut().unwrap().retain(|trigger| trigger["workflow"] != "barrier");
            (running["total"] == 0 && !super::column(&triggers, "state").contains(&"waiting")).then_some(triggers)
        };
        until("all is quiet", async || {
            let before = look().await?;
            self.until_events_are_read().await;
            (look().await? == before).then_some(())
        })
        .await;
    }
}
