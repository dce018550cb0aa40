//! Starts real agents against a site, with scripts in place of Puppet, the service manager and reboots.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::{BINARY, Process, Site, append_to, until};

/// A running agent, with the command that restarts it.
pub struct Agent {
    pub process: Process,
    command: Command,
}

impl Site {
    /// Builds an agent's command line. The caller adds the options that concern Puppet.
    pub fn agent_command(&self, program: &str, name: &str) -> Command {
        self.agent_command_for(&self.fleet_url(), program, name)
    }

    /// Builds an agent's command line, with `servers` as its `--server`.
    pub fn agent_command_for(&self, servers: &str, program: &str, name: &str) -> Command {
        let mut command = Command::new(program);
        command.arg0("thenward-agent").args(["--server", servers, "--name", name, "--tethered"]);
        command
            .arg("--data")
            .arg(self.path(name))
            .arg("--ca-file")
            .arg(self.path("data/ca.pem"))
            .arg("--tasks")
            .arg(self.path("tasks"));
        // The agent must never control this machine's own services or reboot it.
        command.arg("--service-command").arg(self.path("service")).arg("--reboot-command").arg(self.path("reboot"));
        command.arg("--boot-id-file").arg(self.path(&format!("{name}.boot")));
        command
            .arg("--user-data")
            .arg(self.path(&format!("{name}.user-data")))
            .arg("--facts-dir")
            .arg(self.path(&format!("{name}.facts")));
        command.env("SITE", self.folder.path()).env("NODE", name);
        command.stdin(Stdio::piped()).stderr(append_to(&self.path(&format!("{name}.log"))));
        command
    }

    /// Starts an agent that converges with the script `converge`. The agent enrols unless it has a certificate.
    pub fn agent(&self, name: &str, arguments: &[&str]) -> Agent {
        let mut command = self.agent_command(BINARY, name);
        command.arg("--no-puppet").arg("--converge-command").arg(self.path("converge")).args(arguments);
        Agent::start(command)
    }

    /// Issues a certificate for `name`, into the folder of that name.
    pub fn issue(&self, name: &str) {
        let output = self.command(&["cert", "issue", name, "--out", self.path(name).to_str().unwrap()]);
        assert!(output.status.success(), "{output:?}");
    }

    /// Starts an agent and waits until it is online. The node's role is its name without the digits.
    pub async fn node(&self, name: &str) -> Agent {
        self.node_with(name, "rack=a").await
    }

    /// Starts a node as [`Site::node`] does, with one more fact, given as `name=value`.
    pub async fn node_with(&self, name: &str, fact: &str) -> Agent {
        self.issue(name);
        std::fs::write(self.path(&format!("{name}.boot")), "first").unwrap();
        let agent =
            self.agent(name, &[&format!("--fact=role={}", name.trim_end_matches(char::is_numeric)), "--fact", fact]);
        self.until_presence(name, "online").await;
        agent
    }

    pub async fn nodes<const N: usize>(&self, names: [&str; N]) -> Vec<Agent> {
        futures_util::future::join_all(names.map(|name| self.node(name))).await
    }

    pub async fn until_presence(&self, name: &str, presence: &str) {
        let has_it = async || (self.api.get(&format!("nodes/{name}")).await.1["presence"] == presence).then_some(());
        until(&format!("{name} is {presence}"), has_it).await;
    }
}

impl Agent {
    pub fn start(mut command: Command) -> Self {
        Self { process: Process(command.spawn().unwrap()), command }
    }

    pub fn start_again(&mut self) {
        self.process.kill();
        self.process = Process(self.command.spawn().unwrap());
    }
}

impl Drop for Agent {
    /// Waiting closes the agent's input, which makes the agent stop its jobs and exit.
    fn drop(&mut self) {
        self.process.0.wait().ok();
    }
}
