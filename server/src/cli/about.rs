//! What the program prints about itself.

use std::path::Path;

use clap::CommandFactory;

use super::Cli;
use super::output::print;
use crate::{fleet, operator};

pub fn completions(shell: clap_complete::Shell) -> std::io::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "thenward", &mut script);
    print(&String::from_utf8_lossy(&script))
}

pub fn manual(folder: Option<&Path>) -> anyhow::Result<()> {
    let Some(folder) = folder else { return Ok(clap_mangen::Man::new(Cli::command()).render(&mut std::io::stdout())?) };
    crate::data::create_folder(folder)?;
    clap_mangen::generate_to(Cli::command(), folder)?;
    Ok(clap_mangen::Man::new(thenward_agent::command()).generate_to(folder).map(drop)?)
}

/// Every path that either listener answers, from the routers themselves.
pub fn routes() -> std::io::Result<()> {
    // axum lists its paths only in this form.
    let paths = |router: String| -> Vec<_> {
        let routed = router.split("fallback_router").next().unwrap_or_default();
        routed
            .split('"')
            .skip(1)
            .step_by(2)
            .filter(|path| path.starts_with('/') && !path.contains("__private__"))
            .map(str::to_owned)
            .collect()
    };
    let pages = leptos_axum::generate_route_list(|| thenward_app::document(operator::ASSETS));
    let operators = paths(format!("{:?}", operator::routes()))
        .into_iter()
        .chain(pages.iter().map(|page| page.path().to_owned()))
        .chain(leptos::server_fn::axum::server_fn_paths().map(|(path, _)| path.to_owned()));
    let fleets =
        paths(format!("{:?}", fleet::routes(&Default::default()))).into_iter().map(|path| format!("fleet {path}\n"));
    let lines: std::collections::BTreeSet<_> =
        operators.map(|path| format!("operator {path}\n")).chain(fleets).collect();
    print(&lines.into_iter().collect::<String>())
}
