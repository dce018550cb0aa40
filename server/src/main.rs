//! The `thenward` binary: the command line, both listeners, and the wiring between them and the services.

mod backup;
mod cli;
mod config;
mod courier;
mod data;
mod demo;
mod dns;
mod doctor;
mod fleet;
mod listener;
#[cfg(test)]
mod manual;
mod migrate_store;
mod operator;
mod outbound;
mod providers;
mod queues;
mod remote_ca;
mod serve;
mod ssh;
mod tls;
mod upkeep;
mod upstream;

use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    // The demo starts its agents from this very file, so that it needs no other.
    if std::env::args_os().next().is_some_and(|name| Path::new(&name).ends_with(thenward_agent::PROGRAM)) {
        return thenward_agent::main();
    }
    let cli = cli::Cli::read();
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(8 << 20).build();
    match runtime.map_err(anyhow::Error::from).and_then(|runtime| runtime.block_on(cli.run())) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("thenward: {}", cli::printable(&error.to_string(), true));
            cli::exit_code(&error)
        }
    }
}
