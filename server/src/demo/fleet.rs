//! The demo's agents, each a process of its own.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::{Child, Command};

use crate::data::{create_folder, write_file};
use crate::serve::Server;

/// The folder, inside the data folder, for the agents' own folders and the scripts that they share.
pub const FOLDER: &str = "demo-fleet";
/// The folder, inside [`FOLDER`], in which the provider's program keeps a file for each machine.
pub const ORDERS_FOLDER: &str = "orders";
pub const DOMAIN: &str = "demo.test";
const USER_DATA_FILE: &str = "user-data.txt";
const ORDER_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A machine's host name, role and rack.
type Machine = (&'static str, &'static str, &'static str);

/// The machines that start with a certificate.
pub const ADMITTED: [Machine; 10] = [
    ("db1", "mysql", "a"),
    ("app1", "tomcat", "a"),
    ("app2", "tomcat", "a"),
    ("app3", "tomcat", "b"),
    ("app4", "tomcat", "b"),
    ("cache1", "redis", "a"),
    ("lb1", "haproxy", "a"),
    ("lb2", "haproxy", "b"),
    ("mon1", "nagios", "a"),
    ("backup1", "backup", "b"),
];
/// The machines that ask for a certificate, for the user to approve.
const WAITING: [Machine; 2] = [("db2", "mysql", "b"), ("app5", "tomcat", "a")];

const SCRIPTS: [(&str, &str); 9] = [
    ("service", include_str!("service.sh")),
    ("reboot", include_str!("reboot.sh")),
    ("patching", include_str!("patching.sh")),
    ("tasks/drain.json", include_str!("pool.json")),
    ("tasks/undrain.json", include_str!("pool.json")),
    ("converge", include_str!("converge.sh")),
    ("tasks/answers.sh", include_str!("answers.sh")),
    ("tasks/drain.sh", include_str!("pool.sh")),
    ("tasks/undrain.sh", include_str!("pool.sh")),
];

/// What the provider's program keeps of a machine that it was asked for.
#[derive(serde::Deserialize)]
struct Order {
    name: String,
    role: String,
    user_data: String,
}

pub struct DemoAgents {
    data: PathBuf,
    fleet_url: String,
    allows_commands: bool,
    /// The agents of [`ADMITTED`] and [`WAITING`].
    fixed: Vec<Child>,
    /// The agents of the provider's machines, by the file of each one's order.
    provisioned: HashMap<PathBuf, Child>,
}

impl DemoAgents {
    pub async fn start(server: &Server, data: &Path, allows_commands: bool) -> anyhow::Result<Self> {
        let folder = data.join(FOLDER);
        create_folder(&folder.join("tasks"))?;
        for (path, script) in SCRIPTS {
            write_file(&folder.join(path), script, 0o755)?;
        }
        let fleet_url = server.fleet_url.clone();
        let mut agents =
            Self { data: data.to_owned(), fleet_url, allows_commands, fixed: Vec::new(), provisioned: HashMap::new() };
        for machine @ (host, role, rack) in ADMITTED.into_iter().chain(WAITING) {
            let name = format!("{host}.{DOMAIN}");
            let home = agents.home_of(&name);
            if ADMITTED.contains(&machine) && !home.exists() {
                crate::cli::issue_into(&server.application, &name, &[], None, &home).await?;
            }
            let agent = agents.spawn(&name, role, rack)?;
            agents.fixed.push(agent);
        }
        Ok(agents)
    }

    /// Keeps one agent running for each of the provider's machines. It returns only if that fails.
    pub async fn follow_orders(&mut self) -> anyhow::Result<()> {
        loop {
            let entries = std::fs::read_dir(self.data.join(FOLDER).join(ORDERS_FOLDER))?;
            let orders: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
            // Dropping an agent closes its pipe, which stops it.
            self.provisioned.retain(|order, _| orders.contains(order));
            for path in orders {
                // A machine may be destroyed between the listing and the reading.
                if !self.provisioned.contains_key(&path)
                    && let Ok(order) = std::fs::read(&path)
                {
                    let agent = self.boot(&serde_json::from_slice(&order)?)?;
                    self.provisioned.insert(path, agent);
                }
            }
            tokio::time::sleep(ORDER_POLL_INTERVAL).await;
        }
    }

    pub async fn stop(self) {
        let mut agents: Vec<_> = self.fixed.into_iter().chain(self.provisioned.into_values()).collect();
        // Every pipe is closed before the first wait, so that the agents stop side by side.
        for agent in &mut agents {
            agent.stdin = None;
        }
        for agent in &mut agents {
            agent.wait().await.ok();
        }
    }

    /// Starts a provisioned machine's agent, which enrols with the token in its user-data.
    fn boot(&self, Order { name, role, user_data }: &Order) -> anyhow::Result<Child> {
        let home = self.home_of(name);
        create_folder(&home)?;
        write_file(&home.join(USER_DATA_FILE), user_data, 0o600)?;
        self.spawn(name, role, "a")
    }

    fn spawn(&self, name: &str, role: &str, rack: &str) -> anyhow::Result<Child> {
        let folder = self.data.join(FOLDER);
        let home = self.home_of(name);
        create_folder(&home)?;
        write_file(&home.join("boot_id"), "first", 0o644)?;
        let mut agent = Command::new(std::env::current_exe()?);
        agent.arg0(thenward_agent::PROGRAM).args(["--server", &self.fleet_url, "--name", name, "--no-puppet"]);
        agent.arg("--data").arg(&home).arg("--ca-file").arg(self.data.join("ca.pem"));
        agent.arg("--tasks").arg(folder.join("tasks")).arg("--converge-command").arg(folder.join("converge"));
        agent.args(self.allows_commands.then_some("--allow-commands"));
        agent.arg("--service-command").arg(folder.join("service"));
        agent.arg("--reboot-command").arg(folder.join("reboot"));
        agent.arg("--patching-overrides").arg(folder.join("patching"));
        agent.arg("--user-data").arg(home.join(USER_DATA_FILE));
        agent.arg("--boot-id-file").arg(home.join("boot_id"));
        agent.arg(format!("--fact=role={role}")).arg(format!("--fact=rack={rack}"));
        agent.env("DEMO_HOME", &home).env("DEMO_ROLE", role).stderr(File::create(home.join("agent.log"))?);
        // An agent stops when this pipe closes, so none is left even if the demo is killed.
        Ok(agent.arg("--tethered").stdin(Stdio::piped()).spawn()?)
    }

    /// Gives an agent's own folder, which has its host name.
    fn home_of(&self, name: &str) -> PathBuf {
        self.data.join(FOLDER).join(name.split('.').next().unwrap_or(name))
    }
}
