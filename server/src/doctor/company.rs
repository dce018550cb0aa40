//! The doctor's checks of all the servers together, and of the SRV records that lead to them.

use chrono::TimeDelta;
use thenward_model::core::server::{DnsFinding, ServerState};
use thenward_services::{Actor, Services};

use super::{Chart, Finding};

const SUBJECT: &str = "servers";
const QUIET: TimeDelta = TimeDelta::seconds(10);

pub async fn check_servers(services: &Services, chart: &mut Chart) -> anyhow::Result<()> {
    let servers = services.servers(&Actor::CommandLine).await?;
    for server in servers.iter().filter(|_| servers.len() > 1) {
        let name = &server.profile.name;
        let is_quiet = thenward_store::now() - server.seen_at > QUIET;
        match server.state {
            ServerState::Active if !is_quiet => chart.ok(
                SUBJECT,
                format!("{name} is active, with {}", thenward_model::core::text::count(server.agents, "agent")),
            ),
            ServerState::Draining if !is_quiet => chart.warning(
                SUBJECT,
                format!("{name} is draining"),
                format!("Restart it, or run `thenward servers resume {name}`"),
            ),
            _ => chart.warning(
                SUBJECT,
                format!("{name} was last heard at {}", server.seen_at.format("%F %R UTC")),
                "Start it. One that is gone for good is forgotten after a day",
            ),
        }
    }
    let running: Vec<_> =
        servers.iter().filter(|server| server.state.is_running()).map(|server| &server.profile).collect();
    if let Some([one, other]) = running.windows(2).find(|pair| pair[0].settings != pair[1].settings) {
        let message = format!(
            "{} and {} differ in their compilers, readers, cap, logins, providers or queues",
            one.name, other.name
        );
        chart.problem(SUBJECT, message, "Give each the same config file");
    }
    Ok(())
}

pub async fn check_dns(services: &Services, chart: &mut Chart) -> anyhow::Result<()> {
    let findings = services.discovery(&Actor::CommandLine).await?.findings.into_iter();
    chart.0.extend(findings.map(|DnsFinding { severity, message, fix }| Finding {
        verdict: severity,
        subject: "dns",
        message,
        fix,
    }));
    Ok(())
}
