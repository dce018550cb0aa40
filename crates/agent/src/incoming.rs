//! Reads the server's messages, including those from a newer server that this agent understands only in part.

use std::time::Duration;

use serde::Deserialize;
use thenward_model::executions::execution::JobId;
use thenward_model::executions::protocol::{FromAgent, FromServer, Order};
use thenward_model::machines::health::Finding;

const UNKNOWN_ACTION: &str = "This node's agent does not know this action. Upgrade the agent";
const UNKNOWN_CHECK: &str = "This node's agent does not know this check. Upgrade the agent";

/// What the agent makes of a message from the server.
pub enum Incoming {
    Message(FromServer),
    /// A request that this agent cannot meet, and the answer to send.
    Unsupported(Box<FromAgent>),
    Unreadable,
}

/// As much of a message as is needed to answer it.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Envelope {
    Run { job: JobId },
    Probe { name: String },
}

/// Reads one message. An order with an unknown action becomes an order to fail, which the journal ignores if it
/// already has the job.
///
/// Parse errors are dropped, because they may quote an order's secret parameters.
pub fn read(json: &str) -> Incoming {
    if let Ok(message) = serde_json::from_str(json) {
        return Incoming::Message(message);
    }
    match serde_json::from_str(json) {
        Ok(Envelope::Run { job }) => Incoming::Message(FromServer::Run(Box::new(order_to_fail(job)))),
        Ok(Envelope::Probe { name }) => {
            let reading = Finding::Unclear(UNKNOWN_CHECK.into()).into();
            Incoming::Unsupported(Box::new(FromAgent::Probed { name, reading }))
        }
        Err(_) => Incoming::Unreadable,
    }
}

fn order_to_fail(job: JobId) -> Order {
    Order {
        job,
        action: Err(UNKNOWN_ACTION.into()),
        secrets: Vec::new(),
        execution: uuid::Uuid::nil(),
        started_by: String::new(),
        start_within: Duration::ZERO,
        finish_within: Duration::ZERO,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use thenward_model::executions::protocol::Outcome;
    use tokio::sync::mpsc;

    use super::*;
    use crate::follower::Follower;
    use crate::journal::Entry;

    const JOB: JobId = JobId(uuid::Uuid::from_u128(7));

    /// Gives the agent an order with `action`, and returns the outcome that it reports.
    async fn outcome_of(action: Value, entry: Entry) -> Outcome {
        let mut order = json!(FromServer::Run(Box::new(order_to_fail(JOB))));
        order["action"] = json!({ "Ok": action });
        let Incoming::Message(FromServer::Run(order)) = read(&order.to_string()) else { panic!("it was not read") };
        let settings = json!({
            "tools": {
                "disabled_lock": { "path": "lock" }, "tasks": {}, "allows_commands": false, "has_puppet": false,
                "has_systemd": false, "boot_id_file": "b", "patching": { "is_allowed": false },
            },
            "credentials": {
                "directory": { "sources": [] },
                "identity": { "ca_file": "ca", "certificate": "cert", "key": "key", "is_shared": false },
            },
        });
        let (outbox, mut sent) = mpsc::channel(4);
        Follower { job: order.job, entry, outbox }
            .run(*order, &serde_json::from_value(settings).unwrap())
            .await
            .unwrap();
        let Some(FromAgent::Finished { job: JOB, outcome }) = sent.recv().await else { panic!("it did not end") };
        outcome
    }

    #[tokio::test]
    async fn an_unknown_action_or_check_fails_its_job_for_good() {
        let unknown_check = json!({ "ready": { "check": { "sonar": {} }, "passes": 1 } });
        for action in [json!("levitate"), json!({ "levitate": { "password": "hunter2" } }), unknown_check] {
            let folder = tempfile::tempdir().unwrap();
            let entry = Entry { folder: folder.path().join("job") };
            assert_eq!(outcome_of(action, entry.clone()).await, Outcome::failed(UNKNOWN_ACTION));
            assert!(!entry.claim().unwrap(), "an upgraded agent must not run a job that has failed");
        }
    }

    #[tokio::test]
    async fn a_job_that_the_journal_has_keeps_its_outcome() {
        let folder = tempfile::tempdir().unwrap();
        let entry = Entry { folder: folder.path().join("job") };
        entry.claim().unwrap();
        entry.finish(&Outcome::succeeded()).unwrap();
        assert_eq!(outcome_of(json!("levitate"), entry).await, Outcome::succeeded());
    }

    #[test]
    fn a_probe_with_an_unknown_check_is_unclear() {
        let probe = json!({ "type": "probe", "name": "depth", "check": { "sonar": {} } });
        let Incoming::Unsupported(answer) = read(&probe.to_string()) else { panic!("it was not answered") };
        let reading = Finding::Unclear(UNKNOWN_CHECK.into()).into();
        assert_eq!(*answer, FromAgent::Probed { name: "depth".into(), reading });
    }

    #[test]
    fn an_unknown_message_about_a_job_does_not_fail_it() {
        assert!(matches!(read(&json!({ "type": "pause", "job": JOB }).to_string()), Incoming::Unreadable));
    }
}
