//! The demo's agents, each a process of its own.

use std::fs::File;
use std::path::Path;
use std::process::Stdio;

use tokio::process::{Child, Command};

use crate::data::{create_folder, write_file};
use crate::serve::Server;

/// The folder, inside the data folder, for the agents' own folders and the scripts that they share.
pub const FOLDER: &str = "demo-fleet";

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

const SCRIPTS: [(&str, &str); 10] = [
    ("service", include_str!("service.sh")),
    ("reboot", include_str!("reboot.sh")),
    ("tasks/patch.sh", include_str!("patch.sh")),
    ("tasks/patch.json", include_str!("patch.json")),
    ("tasks/drain.json", include_str!("pool.json")),
    ("tasks/undrain.json", include_str!("pool.json")),
    ("converge", include_str!("converge.sh")),
    ("tasks/answers.sh", include_str!("answers.sh")),
    ("tasks/drain.sh", include_str!("pool.sh")),
    ("tasks/undrain.sh", include_str!("pool.sh")),
];

pub struct DemoAgents(Vec<Child>);

impl DemoAgents {
    pub async fn start(server: &Server, data: &Path) -> anyhow::Result<Self> {
        let folder = data.join(FOLDER);
        create_folder(&folder.join("tasks"))?;
        for (path, script) in SCRIPTS {
            write_file(&folder.join(path), script, 0o755)?;
        }
        let mut agents = Vec::new();
        for machine @ (host, role, rack) in ADMITTED.into_iter().chain(WAITING) {
            let name = format!("{host}.demo.test");
            let home = folder.join(host);
            if ADMITTED.contains(&machine) && !home.exists() {
                crate::cli::issue_into(&server.application, &name, &[], None, &home).await?;
            }
            create_folder(&home)?;
            write_file(&home.join("boot_id"), "first", 0o644)?;
            let mut agent = Command::new(std::env::current_exe()?);
            agent.arg0(thenward_agent::PROGRAM).args(["--server", &server.fleet_url, "--name", &name, "--no-puppet"]);
            agent.arg("--data").arg(&home).arg("--ca-file").arg(data.join("ca.pem"));
            agent.arg("--tasks").arg(folder.join("tasks")).arg("--converge-command").arg(folder.join("converge"));
            agent.arg("--service-command").arg(folder.join("service"));
            agent.arg("--reboot-command").arg(folder.join("reboot"));
            agent.arg("--user-data").arg(home.join("user-data.txt"));
            agent.arg("--boot-id-file").arg(home.join("boot_id"));
            agent.arg(format!("--fact=role={role}")).arg(format!("--fact=rack={rack}"));
            agent.env("DEMO_HOME", &home).env("DEMO_ROLE", role).stderr(File::create(home.join("agent.log"))?);
            // An agent stops when this pipe closes, so none is left even if the demo is killed.
            agents.push(agent.arg("--tethered").stdin(Stdio::piped()).spawn()?);
        }
        Ok(Self(agents))
    }

    pub async fn stop(mut self) {
        // Every pipe is closed before the first wait, so that the agents stop side by side.
        for agent in &mut self.0 {
            agent.stdin = None;
        }
        for agent in &mut self.0 {
            agent.wait().await.ok();
        }
    }
}
