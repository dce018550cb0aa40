//! What the program prints about itself.

use std::collections::BTreeSet;
use std::path::Path;

use clap::CommandFactory;

use super::Cli;
use super::output::print;
use crate::listeners::{fleet, operator};

pub fn completions(shell: clap_complete::Shell) -> std::io::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "thenward", &mut script);
    print(&String::from_utf8_lossy(&script))
}

/// Prints the main man page, or writes a page for every command into `folder`.
pub fn manual(folder: Option<&Path>) -> anyhow::Result<()> {
    let Some(folder) = folder else { return Ok(clap_mangen::Man::new(Cli::command()).render(&mut std::io::stdout())?) };
    crate::data::create_folder(folder)?;
    clap_mangen::generate_to(Cli::command(), folder)?;
    clap_mangen::Man::new(thenward_agent::command()).generate_to(folder)?;
    Ok(())
}

/// Prints every path that either listener answers. The paths come from the routers themselves.
pub fn routes() -> std::io::Result<()> {
    let operator_paths = paths_of(&operator::routes());
    let fleet_paths = paths_of(&fleet::routes(&Default::default()));

    let mut lines = BTreeSet::new();
    lines.extend(operator_paths.iter().map(|path| format!("operator {path}\n")));
    lines.extend(fleet_paths.iter().map(|path| format!("fleet {path}\n")));
    print(&lines.into_iter().collect::<String>())
}

/// Picks a router's paths out of its `Debug` text, which is the only form in which axum lists them.
fn paths_of<S>(router: &axum::Router<S>) -> Vec<String> {
    let text = format!("{router:?}");
    let before_fallbacks = text.split("fallback_router").next().unwrap_or_default();
    let quoted = before_fallbacks.split('"').skip(1).step_by(2);
    quoted.filter(|path| path.starts_with('/') && !path.contains("__private__")).map(str::to_owned).collect()
}
