//! A real Puppet Server and real agents, on loopback.

use std::path::PathBuf;
use std::process::{Command, Output};

use super::agent::Agent;
use super::{BINARY, Site};

pub const LAB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/lab/puppet-lab");

/// The folder of a Puppet lab. Dropping the lab stops its Puppet Server.
pub struct Lab(pub PathBuf);

impl Lab {
    pub fn command(&self, command: &str, arguments: &[&str]) -> Command {
        let mut lab = Command::new(LAB);
        lab.arg(command).arg(&self.0).args(arguments);
        lab
    }

    /// Runs a lab command, asserts its exit code, and returns what it printed.
    #[track_caller]
    pub fn expect(&self, code: i32, command: &str, arguments: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.command(command, arguments).output().unwrap();
        let said = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
        let log = std::fs::read_to_string(self.0.join("server/log/server.log")).unwrap_or_default();
        assert_eq!(
            status.code(),
            Some(code),
            "{said}\n{}",
            &log[log.floor_char_boundary(log.len().saturating_sub(4000))..]
        );
        said
    }

    /// Starts a Thenward agent that uses the Puppet of one of the lab's nodes.
    pub fn agent(&self, site: &Site, name: &str, arguments: &[&str]) -> Agent {
        Agent::start(self.agent_command(site, name, arguments))
    }

    /// Builds the command line of such an agent.
    pub fn agent_command(&self, site: &Site, name: &str, arguments: &[&str]) -> Command {
        let puppet = site.script(&format!("{name}.puppet"), &format!("exec {LAB} puppet {:?} {name} \"$@\"", self.0));
        let mut command = site.agent_command(BINARY, name);
        command.arg("--puppet").arg(puppet).args(arguments).env("RUBYLIB", self.0.join("facter"));
        command
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.command("down", &[]).output().ok();
    }
}
