//! The `thenward` binary. It connects the services to the outside world, and holds no rule of the product itself.
//!
//! - [`cli`] reads the command line, and [`config`] the config file. [`data`] opens the data folder.
//! - [`serve`] starts and stops a server. [`demo`] runs one with a made-up fleet, and [`doctor`] checks one.
//! - [`listeners`] takes requests: from people on the operator listener, and from nodes on the fleet listener.
//! - [`automation`], [`ca`], [`executions`], [`fleet`] and [`machines`] hold the clients and the background tasks
//!   through which each of those areas reaches other systems.

mod automation;
mod ca;
mod changes;
mod cli;
mod config;
mod data;
mod demo;
mod doctor;
mod executions;
mod fleet;
mod listeners;
mod machines;
#[cfg(test)]
mod manual;
mod outbound;
mod serve;

use std::path::Path;
use std::process::ExitCode;

/// The system's allocator keeps, for each thread, the megabytes that a catalog once took there. This one gives them
/// back. A debug build does without it, since it is slow unoptimized.
#[cfg(not(debug_assertions))]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

const THREAD_STACK_BYTES: usize = 8 << 20;

fn main() -> ExitCode {
    // Started under the agent's name, this program is the agent. The demo relies on that, and so needs no other file.
    if std::env::args_os().next().is_some_and(|name| Path::new(&name).ends_with(thenward_agent::PROGRAM)) {
        return thenward_agent::main();
    }
    match run(cli::Cli::read()) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("thenward: {}", cli::printable_lines(&error.to_string()));
            cli::exit_code(&error)
        }
    }
}

fn run(cli: cli::Cli) -> anyhow::Result<ExitCode> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(THREAD_STACK_BYTES).build()?;
    runtime.block_on(cli.run())
}
