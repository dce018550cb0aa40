//! The agent: it connects out to the server and runs jobs on its node.
//!
//! It knows the model and nothing of the server. Each job runs under a [`supervisor`], a detached
//! copy of this program that writes to the [`journal`], so a job outlives the agent that started it.
//! The server does the same [`actions`] over SSH.

pub mod actions;
mod connection;
mod disabling;
pub mod dns;
mod enrolment;
pub mod facts;
mod files;
mod follower;
mod http;
mod identity;
mod journal;
mod local;
mod messages;
mod options;
pub mod puppet;
mod renewal;
mod servers;
mod supervisor;
pub mod tasks;
mod user_data;
mod worker;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::Parser;
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};

use self::actions::{Converger, Switch, Tools};
pub use self::connection::{Agent, Backoff};
use self::facts::Gatherer;
pub use self::http::provider as crypto_provider;
pub use self::identity::Identity;
use self::journal::Journal;
use self::options::Options;
use self::puppet::Puppet;
use self::renewal::Credentials;
pub use self::servers::{Directory, Lead};
use self::supervisor::Kit;
use self::worker::Journalled;
pub use self::worker::{Outbox, Worker};

/// What the agent is called, whatever file it runs from.
pub const PROGRAM: &str = "thenward-agent";

/// Its command line, for the man page.
pub fn command() -> clap::Command {
    <Options as clap::CommandFactory>::command()
}

pub fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    let work = async {
        match (arguments.next(), arguments.next()) {
            (Some(flag), Some(folder)) if flag == supervisor::FLAG => supervisor::run(folder.into()).await,
            _ => run(Options::parse()).await,
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.context("Cannot start").and_then(|runtime| {
        let result = runtime.block_on(work);
        // A read of standard input cannot be interrupted.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{PROGRAM}: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: Options) -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_target(false).with_ansi(false).with_writer(std::io::stderr).init();
    let journal = Journal::open(&options.data)?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let parent_left = async { while tokio::io::stdin().read_u8().await.is_ok() {} };
    tokio::select! {
        result = serve(&options, &journal) => return result,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = parent_left, if options.tethered => {}
    }
    if options.tethered {
        journal.cancel_all().await;
    }
    Ok(())
}

async fn serve(options: &Options, journal: &Journal) -> anyhow::Result<()> {
    let puppet = Puppet::find(options);
    // First, since Puppet's own schedule does not wait for a certificate of ours.
    let (user_facts, user_token) = adopt_user_data(options, puppet.is_some());
    let token = options.token.as_deref().or(user_token.as_deref()).map(str::trim).filter(|token| !token.is_empty());
    let mut backoff = Backoff::default();
    let directory = Directory::new(options.servers.clone(), options.dns_server);
    loop {
        let identity = enrolment::establish(options, &directory, puppet.as_ref(), token).await?;
        let kit = Arc::new(kit(options, &directory, puppet.as_ref(), &identity).await?);
        let facts = Gatherer::start(options, puppet.is_some(), user_facts.clone(), kit.tools.switch.clone()).await?;
        let agent = Agent {
            directory: directory.clone(),
            name: options.name.clone(),
            identity,
            hello: facts.hello.clone(),
            worker: Journalled { journal: journal.clone(), kit: kit.clone(), facts },
        };
        tokio::select! {
            () = agent.stay_connected(&mut backoff) => {}
            never = kit.credentials.keep_renewed() => never,
        }
    }
}

async fn kit(
    options: &Options,
    directory: &Directory,
    puppet: Option<&Puppet>,
    identity: &Identity,
) -> anyhow::Result<Kit> {
    let certname = if identity.is_shared { identity.name()? } else { options.name.clone() };
    let converger = match (&options.converge_command, puppet) {
        (Some(command), _) => Some(Converger::Command(command.clone())),
        (None, Some(puppet)) => Some(Converger::Puppet(puppet.runner(options, certname).await?)),
        (None, None) => options
            .chef
            .clone()
            .or_else(|| ["chef-client", "cinc-client"].into_iter().find_map(files::find_program))
            .map(Converger::Chef),
    };
    let switch = Switch(match &converger {
        Some(Converger::Puppet(puppet)) => puppet.disabled_lock.clone(),
        _ => options.data.join("disabled.lock"),
    });
    let paths = match puppet {
        Some(puppet) => puppet.paths(&options.name).await.ok().cloned(),
        None => None,
    };
    let tools = Tools {
        converger,
        switch,
        tasks: options.tasks_folder(),
        has_systemd: std::path::Path::new("/run/systemd/system").exists(),
        service_command: options.service_command.clone(),
        reboot_command: options.reboot_command.clone(),
        boot_id_file: options.boot_id_file.clone(),
    };
    let credentials = Credentials { directory: directory.clone(), identity: identity.clone(), puppet: paths };
    Ok(Kit { tools, credentials })
}

/// A node with unreadable user-data still connects, so that it can be seen and mended.
fn adopt_user_data(options: &Options, has_puppet: bool) -> (user_data::Facts, Option<String>) {
    let facts = user_data::read(&options.user_data).inspect_err(|error| tracing::warn!("{error:#}")).ok().flatten();
    if let Some(Err(error)) =
        facts.as_ref().filter(|_| has_puppet).map(|(facts, _)| user_data::publish(facts, &options.facts_dir))
    {
        tracing::warn!("Cannot write the user-data's facts into {}: {error}", options.facts_dir.display());
    }
    let (mut facts, token) = facts.unwrap_or_default();
    facts.extend(user_data::instance_id(&options.user_data).map(|id| ("instance_id".to_owned(), id)));
    (facts, token)
}
