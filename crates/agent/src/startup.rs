//! Puts the agent together from its options, and runs it until it is told to stop.

use std::path::Path;
use std::sync::Arc;

use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};

use crate::actions::{Converger, Tools};
use crate::backoff::Backoff;
use crate::connection::Agent;
use crate::disabled_lock::DisabledLockFile;
use crate::enrolment::establish_identity;
use crate::files::find_program;
use crate::hello::HelloUpdater;
use crate::identity::Identity;
use crate::journal::Journal;
use crate::options::Options;
use crate::puppet::{Puppet, PuppetConfig};
use crate::renewal::Credentials;
use crate::servers::Directory;
use crate::supervisor::JobSettings;
use crate::tasks::{PuppetServerTasks, Sources};
use crate::updates::Patching;
use crate::user_data::{self, UserData};
use crate::worker::JournalWorker;

/// Runs the agent until a signal arrives, or with `--tethered` until standard input closes.
pub async fn run(options: Options) -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_target(false).with_ansi(false).with_writer(std::io::stderr).init();
    let journal = Journal::open(&options.data)?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stdin_closed = async { while tokio::io::stdin().read_u8().await.is_ok() {} };
    tokio::select! {
        result = serve(&options, &journal) => return result,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = stdin_closed, if options.tethered => {}
    }
    if options.tethered {
        journal.cancel_all().await;
    }
    Ok(())
}

/// Enrols and stays connected, and starts again whenever the node needs another certificate.
async fn serve(options: &Options, journal: &Journal) -> anyhow::Result<()> {
    let puppet = Puppet::find(options);
    // The user-data's facts are published first, since Puppet's scheduled runs do not wait for the agent to enrol.
    let user_data = load_user_data(options, puppet.is_some());
    let token = options.token.as_deref().or(user_data.token.as_deref());
    let token = token.map(str::trim).filter(|token| !token.is_empty());
    let mut backoff = Backoff::default();
    let directory = Directory::new(options.servers.clone(), options.dns_server);
    loop {
        let identity = establish_identity(options, &directory, puppet.as_ref(), token).await?;
        let settings = Arc::new(job_settings(options, &directory, puppet.as_ref(), &identity).await?);
        let updater = HelloUpdater::start(options, settings.tools.clone(), user_data.facts.clone()).await;
        let agent = Agent {
            directory: directory.clone(),
            name: options.name.clone(),
            identity,
            hello: updater.hello.clone(),
            worker: JournalWorker { journal: journal.clone(), settings: settings.clone(), updater },
        };
        tokio::select! {
            () = agent.stay_connected(&mut backoff) => {}
            never = settings.credentials.renew_forever() => never,
        }
    }
}

async fn job_settings(
    options: &Options,
    directory: &Directory,
    puppet: Option<&Puppet>,
    identity: &Identity,
) -> anyhow::Result<JobSettings> {
    let certname = if identity.is_shared { identity.name()? } else { options.name.clone() };
    let converger = match (&options.converge_command, puppet) {
        (Some(command), _) => Some(Converger::Command(command.clone())),
        (None, Some(puppet)) => Some(Converger::Puppet(puppet.run_settings(options, certname).await?)),
        (None, None) => {
            let find_chef = || ["chef-client", "cinc-client"].into_iter().find_map(find_program);
            options.chef.clone().or_else(find_chef).map(Converger::Chef)
        }
    };
    let puppet_config = match puppet {
        Some(puppet) => puppet.config(&options.name).await.ok().cloned(),
        None => None,
    };
    let tools = Tools {
        disabled_lock: DisabledLockFile::of(converger.as_ref(), &options.data),
        converger,
        tasks: task_sources(options, puppet_config.as_ref()),
        allows_commands: options.allow_commands,
        patching: Patching {
            // The agent of a demo or a test must never patch the machine that it runs on.
            is_allowed: !options.no_patching && (!options.tethered || options.patching_overrides.is_some()),
            overrides: options.patching_overrides.clone(),
        },
        has_puppet: puppet.is_some(),
        has_systemd: Path::new("/run/systemd/system").exists(),
        service_command: options.service_command.clone(),
        reboot_command: options.reboot_command.clone(),
        boot_id_file: options.boot_id_file.clone(),
    };
    let credentials = Credentials { directory: directory.clone(), identity: identity.clone(), puppet: puppet_config };
    Ok(JobSettings { tools, credentials })
}

fn task_sources(options: &Options, puppet: Option<&PuppetConfig>) -> Sources {
    let wants_fetching = !options.allowed_tasks.is_empty();
    if wants_fetching && puppet.is_none() {
        tracing::warn!("--allow-task fetches nothing, because Puppet is not installed or does not print its settings");
    }
    Sources {
        folder: options.tasks.clone().unwrap_or_else(|| options.data.join("tasks")),
        modulepath: options.modulepath.clone(),
        puppet_server: puppet.filter(|_| wants_fetching).map(|puppet| PuppetServerTasks {
            patterns: options.allowed_tasks.clone(),
            puppet: puppet.clone(),
            dns_server: options.dns_server,
            cache_folder: options.data.join("task-cache"),
        }),
    }
}

/// Reads the user-data, and publishes its facts for Puppet.
///
/// Errors are only logged, so that a node with unreadable user-data still connects and can be repaired.
fn load_user_data(options: &Options, has_puppet: bool) -> UserData {
    let found = user_data::read(&options.user_data).inspect_err(|error| tracing::warn!("{error:#}")).ok().flatten();
    if has_puppet
        && let Some(found) = &found
        && let Err(error) = user_data::publish(&found.facts, &options.facts_dir)
    {
        tracing::warn!("Cannot write the user-data's facts into {}: {error}", options.facts_dir.display());
    }
    let mut user_data = found.unwrap_or_default();
    if let Some(id) = user_data::instance_id(&options.user_data) {
        user_data.facts.insert("instance_id".to_owned(), id);
    }
    user_data
}
