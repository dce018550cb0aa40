//! The settings of one `[ssh.NAME]` table in the config file.

use std::path::PathBuf;

use serde::Deserialize;
use thenward_model::executions::ssh::Address;

use crate::handshake::read_private_key;

/// How to sign in to a set of hosts, and how to run jobs on them.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Login {
    pub user: String,
    /// The private key. Without one, the SSH agent at `agent_socket`, or else at `SSH_AUTH_SOCK`, supplies the keys.
    pub key_file: Option<PathBuf>,
    pub agent_socket: Option<PathBuf>,
    pub sudo: bool,
    /// A jump host, as `[USER@]HOST[:PORT]`. The same keys sign in to it.
    pub jump: Option<String>,
    /// The only source of trusted host keys. Without this file, a host's first key is pinned.
    pub known_hosts: Option<PathBuf>,
    /// The tasks folder, on this server.
    pub tasks: PathBuf,
    /// The folders of modules whose tasks may be run, on this server.
    pub modulepath: Vec<PathBuf>,

    // The fields below are about the node, and mean the same as the agent's options of the same names.
    pub data: PathBuf,
    pub allow_commands: bool,
    pub no_patching: bool,
    pub puppet: Option<PathBuf>,
    pub puppet_manifest: Option<PathBuf>,
    pub no_puppet: bool,
    pub cloud_facts: bool,
    pub converge_command: Option<PathBuf>,
    pub service_command: Option<PathBuf>,
    pub reboot_command: Option<PathBuf>,
    pub boot_id_file: PathBuf,
    pub patching_overrides: Option<PathBuf>,
}

impl Default for Login {
    fn default() -> Self {
        Self {
            user: "root".into(),
            key_file: None,
            agent_socket: None,
            sudo: false,
            jump: None,
            known_hosts: None,
            tasks: "tasks".into(),
            modulepath: Vec::new(),
            allow_commands: false,
            no_patching: false,
            patching_overrides: None,
            data: "/var/lib/thenward-ssh".into(),
            puppet: None,
            puppet_manifest: None,
            no_puppet: false,
            cloud_facts: false,
            converge_command: None,
            service_command: None,
            reboot_command: None,
            boot_id_file: "/proc/sys/kernel/random/boot_id".into(),
        }
    }
}

impl Login {
    /// Checks the settings at start-up, so that a mistake does not show only as failed connections.
    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.data.is_absolute(), "“data” must be an absolute path");
        self.jump_host()?;
        if let Some(path) = &self.key_file {
            read_private_key(path)?;
        }
        Ok(())
    }

    /// Returns the user and address for the jump host, if there is one.
    pub(crate) fn jump_host(&self) -> anyhow::Result<Option<(&str, Address)>> {
        let Some(jump) = &self.jump else { return Ok(None) };
        let (user, address) = jump.split_once('@').unwrap_or((&self.user, jump));
        Ok(Some((user, address.parse().map_err(anyhow::Error::msg)?)))
    }
}
