//! The doctor's checks of all the servers together, and of the SRV records that lead to them.

use chrono::TimeDelta;
use thenward_model::core::server::{DnsFinding, ServerState};
use thenward_model::core::text::count;
use thenward_services::{Actor, Application, Services};

use super::Findings;

const SUBJECT: &str = "servers";
const MAX_HEARTBEAT_AGE: TimeDelta = TimeDelta::seconds(10);

pub async fn check_servers(application: &Application, findings: &mut Findings) -> anyhow::Result<()> {
    let servers = application.services.servers.servers(&Actor::CommandLine).await?;
    for server in servers.iter().filter(|_| servers.len() > 1) {
        let name = &server.profile.name;
        let is_overdue = application.core.now() - server.seen_at > MAX_HEARTBEAT_AGE;
        match server.state {
            ServerState::Active if !is_overdue => {
                findings.ok(SUBJECT, format!("{name} is active, with {}", count(server.agents, "agent")))
            }
            ServerState::Draining if !is_overdue => findings.warning(
                SUBJECT,
                format!("{name} is draining"),
                format!("Restart it, or run `thenward servers resume {name}`"),
            ),
            _ => findings.warning(
                SUBJECT,
                format!("{name} was last seen at {}", server.seen_at.format("%F %R UTC")),
                "Start that server. A server that stays down is removed from the list after a day",
            ),
        }
    }
    let running: Vec<_> =
        servers.iter().filter(|server| server.state.is_running()).map(|server| &server.profile).collect();
    if let Some([one, other]) = running.windows(2).find(|pair| pair[0].settings != pair[1].settings) {
        let message = format!(
            "{} and {} differ in their compilers, readers, max_runs, SSH logins, providers or queues",
            one.name, other.name
        );
        findings.problem(SUBJECT, message, "Give every server the same config file");
    }
    Ok(())
}

pub async fn check_dns(services: &Services, findings: &mut Findings) -> anyhow::Result<()> {
    let discovery = services.discovery.discovery(&Actor::CommandLine).await?;
    for DnsFinding { severity, message, fix } in discovery.findings {
        findings.add(severity, "dns", message, fix);
    }
    Ok(())
}
