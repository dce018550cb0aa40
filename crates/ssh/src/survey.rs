//! Learns what an agent would know of its own machine: its tools and its facts.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde::de::DeserializeOwned;
use thenward_agent::actions::{Converger, Host, Program, Switch, Tools};
use thenward_agent::facts;
use thenward_agent::puppet::Paths;
use thenward_model::JsonObject;

use crate::runner::Request;
use crate::{Connection, Remote};

const PATIENCE: Duration = Duration::from_secs(120);

pub struct Survey {
    pub tools: Tools,
    pub puppet: Option<Paths>,
    pub facts: JsonObject,
}

pub async fn survey(connection: &Arc<Connection>, name: &str) -> anyhow::Result<Survey> {
    let login = &connection.login;
    let remote = Remote::new(connection.clone(), PATIENCE);
    let found = String::from_utf8_lossy(&Request::new("survey", &login.data).ask(connection).await?).into_owned();
    let [puppet, facter, chef, cinc, systemd, cores, uname, release] = parts(&found, '\n');
    let program = |path: &str| (!path.is_empty()).then(|| PathBuf::from(path));

    let puppet = login.puppet.clone().or(program(puppet)).filter(|_| !login.no_puppet);
    let paths: Option<Paths> = match &puppet {
        Some(puppet) => {
            let asking = json_from(&remote, Program::new(puppet).with(Paths::question(name)));
            Some(asking.await.context("`puppet config print` failed")?)
        }
        None => None,
    };
    let mut facts = match program(facter).filter(|_| !login.no_puppet) {
        Some(facter) => {
            let config = login.data.join("facter.conf");
            remote
                .write(&config, facts::NO_CLOUD.as_bytes())
                .await
                .with_context(|| format!("Cannot write {}", config.display()))?;
            let facter = Program::new(facter).with(["--json"]).with(puppet.as_ref().map(|_| "--puppet"));
            let facter = facter.with((!login.cloud_facts).then(|| format!("--config={}", config.display())));
            json_from(&remote, facter).await.context("Facter failed")?
        }
        None => facts::basics_of(parts(uname, ' '), cores.parse().ok(), release),
    };
    facts::cut_to_fit(&mut facts, facts::MAX_FACTS_BYTES);

    let runner = puppet
        .zip(paths.as_ref())
        .map(|(puppet, paths)| paths.runner(puppet, login.puppet_manifest.clone(), name.into()));
    let converger = (login.converge_command.clone().map(Converger::Command))
        .or(runner.map(Converger::Puppet))
        .or(program(chef).or(program(cinc)).map(Converger::Chef));
    let switch = Switch(match &converger {
        Some(Converger::Puppet(puppet)) => puppet.disabled_lock.clone(),
        _ => login.data.join("disabled.lock"),
    });
    let tools = Tools {
        converger,
        switch,
        tasks: login.tasks.clone(),
        has_systemd: !systemd.is_empty(),
        service_command: login.service_command.clone(),
        reboot_command: login.reboot_command.clone(),
        boot_id_file: login.boot_id_file.clone(),
    };
    Ok(Survey { tools, puppet: paths, facts })
}

/// The last has all that is left.
fn parts<const N: usize>(text: &str, separator: char) -> [&str; N] {
    let mut parts = text.splitn(N, separator);
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

/// Facter exits with 1 when any one fact fails, and still prints the others.
async fn json_from<T: DeserializeOwned>(remote: &Remote, program: Program) -> anyhow::Result<T> {
    let (_, [out, err]) = remote.capture(program).await?;
    serde_json::from_str(&out).with_context(|| {
        thenward_model::core::text::shorten(err.trim().lines().last().unwrap_or("It printed no JSON"), 300)
    })
}
