//! One `[ssh.NAME]` of the config file.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Login {
    pub user: String,
    /// Without one, the keys of the SSH agent at `agent_socket`, or else at `SSH_AUTH_SOCK`.
    pub key_file: Option<PathBuf>,
    pub agent_socket: Option<PathBuf>,
    pub sudo: bool,
    /// `[USER@]HOST[:PORT]`, with the same keys.
    pub jump: Option<String>,
    /// With one, it alone says which host keys are right. Without, the first that is seen is.
    pub known_hosts: Option<PathBuf>,
    /// On this server.
    pub tasks: PathBuf,

    /// These are on the node, and are as the agent's options of the same names.
    pub data: PathBuf,
    pub puppet: Option<PathBuf>,
    pub puppet_manifest: Option<PathBuf>,
    pub no_puppet: bool,
    pub cloud_facts: bool,
    pub converge_command: Option<PathBuf>,
    pub service_command: Option<PathBuf>,
    pub reboot_command: Option<PathBuf>,
    pub boot_id_file: PathBuf,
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
    /// Finds at once what would otherwise fail each connection.
    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.data.is_absolute(), "“data” must be an absolute path");
        self.jump_host()?;
        self.key_file.as_deref().map(crate::connection::read_key).transpose().map(drop)
    }

    pub(crate) fn jump_host(&self) -> anyhow::Result<Option<(&str, thenward_model::executions::ssh::Address)>> {
        let Some(jump) = &self.jump else { return Ok(None) };
        let (user, address) = jump.split_once('@').unwrap_or((&self.user, jump));
        Ok(Some((user, address.parse().map_err(anyhow::Error::msg)?)))
    }
}
