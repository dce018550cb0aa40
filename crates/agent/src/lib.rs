//! The agent: it connects out to the server and runs jobs on its node.
//!
//! It knows the model and nothing of the server. Each job runs under a [`supervisor`], a detached
//! copy of this program that writes to the [`journal`], so a job outlives the agent that started it.

mod connection;
mod disabling;
mod facts;
mod files;
mod follower;
mod http;
mod identity;
mod journal;
mod options;
mod puppet;
mod supervisor;
mod tasks;
mod user_data;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::Parser;
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};

use self::connection::Agent;
use self::disabling::Switch;
use self::facts::Gatherer;
pub use self::http::provider as crypto_provider;
use self::journal::Journal;
use self::options::Options;
use self::puppet::Puppet;
use self::supervisor::{Converger, Tools};

/// What the agent is called, whatever file it runs from.
pub const PROGRAM: &str = "thenward-agent";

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
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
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
    let user_facts = adopt_user_data(options, puppet.is_some());
    let tls = identity::establish(options, puppet.as_ref()).await?;
    let converger = match (&options.converge_command, &puppet) {
        (Some(command), _) => Some(Converger::Command(command.clone())),
        (None, Some(puppet)) => Some(Converger::Puppet(puppet.runner(options).await?)),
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
    let tools = Tools {
        converger,
        switch: switch.clone(),
        tasks: options.tasks_folder(),
        service_command: options.service_command.clone(),
        reboot_command: options.reboot_command.clone(),
        boot_id_file: options.boot_id_file.clone(),
    };
    let agent = Agent {
        server: options.server.clone(),
        name: options.name.clone(),
        tls,
        journal: journal.clone(),
        tools: Arc::new(tools),
        facts: Gatherer::start(options, puppet.is_some(), user_facts, switch).await?,
    };
    agent.stay_connected().await
}

/// A node with unreadable user-data still connects, so that it can be seen and mended.
fn adopt_user_data(options: &Options, has_puppet: bool) -> user_data::Facts {
    let facts = user_data::read(&options.user_data).inspect_err(|error| tracing::warn!("{error:#}")).ok().flatten();
    if let Some(Err(error)) =
        facts.as_ref().filter(|_| has_puppet).map(|facts| user_data::publish(facts, &options.facts_dir))
    {
        tracing::warn!("Cannot write the user-data's facts into {}: {error}", options.facts_dir.display());
    }
    facts.unwrap_or_default()
}
