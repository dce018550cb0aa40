//! `thenward servers`.

use std::time::Duration;

use anyhow::ensure;
use thenward_model::core::server::{Discovery, Server, ServerState};

use super::client::{Client, path_segment};
use super::output::{Format, printable_lines, table_with_headings, time};

const DRAIN_POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the servers on this database
    List,
    /// Move a server's agents to the other servers, and wait until it is safe to stop
    Drain { name: String },
    /// Let a drained server accept agents again
    Resume { name: String },
    /// Print the SRV records and the settings for this site
    Records,
}

impl Command {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<()> {
        let server: Server = match self {
            Self::List => {
                let servers: Vec<Server> = client.get_all("servers", &()).await?;
                return format.print(&servers, || server_table(&servers));
            }
            Self::Records => {
                let found: Discovery = client.get("discovery").await?;
                return format.print(&found, || describe_discovery(&found));
            }
            Self::Resume { name } => client.post(&format!("servers/{}/resume", path_segment(&name)), &()).await?,
            Self::Drain { name } => {
                let server = client.post(&format!("servers/{}/drain", path_segment(&name)), &()).await?;
                wait_until_drained(client, server).await?
            }
        };
        format.print(&server, || server_table(std::slice::from_ref(&server)))
    }
}

/// Waits until a draining server has no agents and is off duty.
async fn wait_until_drained(client: &Client, mut server: Server) -> anyhow::Result<Server> {
    while server.agents > 0 || server.is_on_duty {
        tokio::time::sleep(DRAIN_POLL_INTERVAL).await;
        let servers: Vec<Server> = client.get_all("servers", &()).await?;
        ensure!(servers.iter().any(|other| other.state == ServerState::Active), "No other server is active any more");
        let current = servers.into_iter().find(|listed| listed.id == server.id && listed.state != ServerState::Active);
        server =
            current.ok_or_else(|| anyhow::anyhow!("{} was resumed or restarted meanwhile", server.profile.name))?;
    }
    Ok(server)
}

fn server_table(servers: &[Server]) -> String {
    let row = |Server { state, is_on_duty, agents, seen_at, profile, .. }: &Server| {
        let duty = if *is_on_duty { "yes" } else { "" };
        vec![
            profile.name.clone(),
            state.to_string(),
            duty.into(),
            agents.to_string(),
            profile.version.clone(),
            time(Some(*seen_at)),
        ]
    };
    table_with_headings(&["NAME", "STATE", "DUTY", "AGENTS", "VERSION", "HEARD"], servers, row)
}

fn describe_discovery(Discovery { records, puppet_conf, puppetdb_conf, agent_options, .. }: &Discovery) -> String {
    let text = format!(
        "{records}\n# puppet.conf, on each node\n{puppet_conf}\n\
         # puppetdb.conf, on each Puppet Server\n{puppetdb_conf}\n\
         # thenward-agent\n{agent_options}\n"
    );
    printable_lines(&text)
}
