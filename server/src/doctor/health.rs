//! The doctor's checks that the server is doing its work: its background tasks, and its executions.

use anyhow::anyhow;
use thenward_services::{Actor, Services};
use thenward_store::Acting;

use super::{Findings, NETWORK_TIMEOUT, local_address};
use crate::listeners::operator::{FailingTasks, HEALTH_PATH};
use crate::outbound::http;
use crate::serve::LastStart;

const MAX_ANSWER_BYTES: usize = 1 << 20;

/// Asks the running server which of its background tasks keep failing. Only that process knows.
pub async fn check_tasks(start: &LastStart, findings: &mut Findings) {
    match failing_tasks(start).await {
        Ok(tasks) if tasks.is_empty() => findings.ok("tasks", "No background task keeps failing"),
        Ok(tasks) => {
            for task in tasks {
                findings.problem(
                    "tasks",
                    format!("The background task “{task}” keeps failing, so {HEALTH_PATH} answers 503"),
                    format!("Look for “{task}” in the server's log, and remove the cause. The task retries by itself"),
                );
            }
        }
        Err(error) => findings.warning(
            "tasks",
            format!("The background tasks cannot be checked. {error}"),
            "Start the server with this data folder, and look at its log if it stops",
        ),
    }
}

pub async fn check_parked_executions(services: &Services, findings: &mut Findings) -> anyhow::Result<()> {
    for id in services.executions.parked(&Actor::CommandLine).await? {
        // Whatever parked the execution may also make it unreadable, and then it is reported without its reason.
        let execution = services.executions.execution(&Actor::CommandLine, id).await;
        let reason = execution.ok().and_then(|execution| execution.reason).unwrap_or_default();
        findings.problem(
            "executions",
            format!("Execution #{id} cannot continue by itself. {reason}").trim_end(),
            format!(
                "Repair its row in the database and run `thenward workflow resume {id}`, or run `thenward workflow \
                 cancel {id}`"
            ),
        );
    }
    Ok(())
}

/// Reports each trigger, group, health check and execution that does not act because of its owner.
pub async fn check_paused_for_owners(services: &Services, findings: &mut Findings) -> anyhow::Result<()> {
    for (id, why) in services.executions.paused_for_owners(&Actor::CommandLine).await? {
        let remedy = match id {
            Acting::Triggers(_) => "save the workflow again",
            Acting::Group(_) | Acting::Check(_) => "save it again, or delete it",
            Acting::Execution(_) => "resume it, or cancel it",
        };
        let fix = format!("Hand it over on the Access page, or {remedy}");
        findings.warning("owners", format!("Paused: {id}. {why}"), fix);
    }
    Ok(())
}

pub async fn check_suspensions(services: &Services, findings: &mut Findings) -> anyhow::Result<()> {
    let suspended = services.suspensions.suspended(&Actor::CommandLine).await?;
    if !suspended.is_empty() {
        findings.warning(
            "access",
            format!("Suspended since a backup was restored: {}", thenward_services::describe_counts(&suspended)),
            "Confirm or remove each at /access/suspended, or with `thenward suspended`",
        );
    }
    Ok(())
}

pub async fn check_missing_crl(services: &Services, findings: &mut Findings) -> anyhow::Result<()> {
    if let Some(backup_time) = services.recovery.crl_missing_since(&Actor::CommandLine).await? {
        let backup_time = backup_time.format("%F %T UTC");
        findings.warning(
            "certificates",
            format!("Certificates that were revoked since the backup of {backup_time} may be valid again"),
            "Present a newer CRL at /access/suspended or with `thenward cert recover`, or declare there that you \
             have none",
        );
    }
    Ok(())
}

/// Reports each trigger and destination whose row cannot be read.
pub async fn check_damaged_automation(services: &Services, findings: &mut Findings) -> anyhow::Result<()> {
    for damaged in services.triggers.damaged_triggers(&Actor::CommandLine).await? {
        let problem = format!("The trigger {} starts nothing. {}", damaged.name, damaged.cause);
        findings.problem("automation", &problem, "Save its workflow again".to_owned());
    }
    for damaged in services.destinations.damaged_destinations(&Actor::CommandLine).await? {
        let problem = format!("The destination {} is sent nothing. {}", damaged.name, damaged.cause);
        findings.problem("automation", &problem, "Save it again with its URL, or delete it".to_owned());
    }
    Ok(())
}

/// Reads `/healthz` at this machine's own listener, since behind a load balancer the URL may lead to another server.
async fn failing_tasks(start: &LastStart) -> anyhow::Result<Vec<String>> {
    let address = start.listen.map(local_address).ok_or(anyhow!("The operator listener's address is not recorded"))?;
    let scheme = if start.listen_has_tls { "https" } else { "http" };
    // The certificate is for the public name, and may be from any CA. It is not verified, which is safe because the
    // address is this machine's own and the request holds no credential.
    let client = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .danger_accept_invalid_certs(true)
        .timeout(NETWORK_TIMEOUT)
        .build()?;
    let server = format!("the operator listener at {address}");
    let request = client.get(format!("{scheme}://{address}{HEALTH_PATH}"));
    let (status, body) = http::fetch_text(&server, request, MAX_ANSWER_BYTES).await.map_err(anyhow::Error::msg)?;
    if status.is_success() {
        return Ok(Vec::new());
    }
    // A server that is draining, or has no database, answers before it looks at its tasks.
    let answer: FailingTasks = serde_json::from_str(&body).unwrap_or_default();
    anyhow::ensure!(!answer.failing_tasks.is_empty(), "{HEALTH_PATH} answers {status} for another reason");
    Ok(answer.failing_tasks)
}
