//! Finds out over SSH what an agent would know of its own machine: its tools, its facts and its packages.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde::de::DeserializeOwned;
use thenward_agent::actions::{Converger, DisabledLockFile, Program, Tools};
use thenward_agent::puppet::PuppetConfig;
use thenward_agent::tasks::Sources;
use thenward_agent::updates::Patching;
use thenward_agent::{facter_config, facts, packages};
use thenward_model::JsonObject;
use thenward_model::core::text::shorten;
use thenward_model::executions::protocol::PackageList;

use crate::runner::Request;
use crate::{Connection, Remote};

const SURVEY_TIMEOUT: Duration = Duration::from_secs(120);

/// What is known about a host.
pub struct Survey {
    pub tools: Tools,
    pub puppet: Option<PuppetConfig>,
    pub facts: JsonObject,
    pub packages_digest: Option<String>,
}

/// Surveys the host of the node `name`. It runs Puppet and Facter there, if the host has them.
pub async fn survey(connection: &Arc<Connection>, name: &str) -> anyhow::Result<Survey> {
    let login = &connection.login;
    let remote = Remote::new(connection.clone(), SURVEY_TIMEOUT);
    let printed = Request::new("survey", &login.data).call(connection).await?;
    let printed = String::from_utf8_lossy(&printed);
    let [puppet, facter, chef, cinc, systemd, cores, uname, os_release] = split_into(&printed, '\n');
    let found = |path: &str| (!path.is_empty()).then(|| PathBuf::from(path));

    let puppet = login.puppet.clone().or(found(puppet)).filter(|_| !login.no_puppet);
    let puppet_config: Option<PuppetConfig> = match &puppet {
        Some(puppet) => {
            let program = Program::new(puppet).with(PuppetConfig::print_arguments(name));
            Some(run_for_json(&remote, program).await.context("`puppet config print` failed")?)
        }
        None => None,
    };
    let mut facts = match found(facter).filter(|_| !login.no_puppet) {
        Some(facter) => run_facter(&remote, &facter, puppet.is_some()).await?,
        None => facts::basic_facts(split_into(uname, ' '), cores.parse().ok(), os_release),
    };
    facts::cut_to_fit(&mut facts, facts::MAX_FACTS_BYTES);

    let converger = if let Some(command) = &login.converge_command {
        Some(Converger::Command(command.clone()))
    } else if let Some((puppet, config)) = puppet.zip(puppet_config.as_ref()) {
        Some(Converger::Puppet(config.run_settings(puppet, login.puppet_manifest.clone(), name.into())))
    } else {
        found(chef).or(found(cinc)).map(Converger::Chef)
    };
    let tools = Tools {
        disabled_lock: DisabledLockFile::of(converger.as_ref(), &login.data),
        converger,
        tasks: Sources { folder: login.tasks.clone(), modulepath: login.modulepath.clone(), puppet_server: None },
        allows_commands: login.allow_commands,
        patching: Patching { is_allowed: !login.no_patching, overrides: login.patching_overrides.clone() },
        has_puppet: puppet_config.is_some(),
        has_systemd: !systemd.is_empty(),
        service_command: login.service_command.clone(),
        reboot_command: login.reboot_command.clone(),
        boot_id_file: login.boot_id_file.clone(),
    };
    let packages_digest = list_packages(connection.clone()).await.map(|list| list.digest);
    Ok(Survey { tools, puppet: puppet_config, facts, packages_digest })
}

pub(crate) async fn list_packages(connection: Arc<Connection>) -> Option<PackageList> {
    let remote = Remote::new(connection, packages::TIMEOUT);
    packages::from_output(remote.capture(Program::shell(packages::SCRIPT)).await)
}

/// Runs Facter, with a config file that keeps it from metadata addresses unless the login has `cloud_facts`.
async fn run_facter(remote: &Remote, facter: &Path, has_puppet: bool) -> anyhow::Result<JsonObject> {
    let login = &remote.connection.login;
    let mut program = Program::new(facter).with(["--json"]).with(has_puppet.then_some("--puppet"));
    if !login.cloud_facts {
        let config = facter_config::argument(remote, facter, &login.data, has_puppet).await?;
        program = program.with([config]);
    }
    run_for_json(remote, program).await.context("Facter failed")
}

/// Splits `text` into exactly `N` parts. The last has all that is left, and missing parts are empty.
fn split_into<const N: usize>(text: &str, separator: char) -> [&str; N] {
    let mut parts = text.splitn(N, separator);
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

/// Runs Puppet or Facter, and parses the JSON that it prints.
async fn run_for_json<T: DeserializeOwned>(remote: &Remote, program: Program) -> anyhow::Result<T> {
    // The exit status is ignored, because Facter exits with 1 when any one fact fails, and still prints the others.
    let (_status, [stdout, stderr]) = remote.capture(program).await?;
    let last_error = || shorten(stderr.trim().lines().last().unwrap_or("Facter printed no JSON"), 300);
    serde_json::from_str(&stdout).with_context(last_error)
}
