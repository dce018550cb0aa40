//! The agent, which connects out to the server and runs jobs on its node.
//!
//! `startup` gets a certificate through `enrolment`, and then `connection` passes the server's orders to a [`Worker`].
//! Each job runs under a `supervisor`, a detached copy of this program that writes to the `journal`, so a job outlives
//! the agent that started it. The server does the same [`actions`] over SSH.
//!
//! This crate knows the model, and none of the server's code.

pub mod actions;
mod backoff;
mod connection;
mod crl;
mod disabled_lock;
pub mod dns;
mod enrolment;
pub mod facter_config;
pub mod facts;
mod files;
mod follower;
mod hello;
mod http;
mod identity;
mod incoming;
mod journal;
mod local;
mod options;
pub mod packages;
pub mod puppet;
mod renewal;
mod servers;
mod signing_request;
mod spent_token;
mod startup;
mod supervisor;
pub mod tasks;
pub mod updates;
mod user_data;
mod worker;

use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

pub use self::backoff::Backoff;
pub use self::connection::Agent;
pub use self::http::provider as crypto_provider;
pub use self::identity::Identity;
use self::options::Options;
pub use self::servers::{Directory, Lead};
pub use self::worker::{Outbox, Worker};

/// The agent's name, whatever file it runs from.
pub const PROGRAM: &str = "thenward-agent";

/// Returns the definition of the agent's command line, for the man page.
pub fn command() -> clap::Command {
    <Options as clap::CommandFactory>::command()
}

/// Runs this process as the agent, or as a job's supervisor if its arguments say so.
pub fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{PROGRAM}: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("Cannot start")?;
    let mut arguments = std::env::args_os().skip(1);
    let result = match (arguments.next(), arguments.next()) {
        (Some(flag), Some(folder)) if flag == supervisor::FLAG => runtime.block_on(supervisor::run(folder.into())),
        _ => runtime.block_on(startup::run(Options::parse())),
    };
    // The runtime's threads are not waited for, because a read of standard input cannot be interrupted.
    runtime.shutdown_background();
    result
}
