//! What the area `changes` needs from outside: compiles on Puppet Server, and the settings for Git.

mod compiler;

use anyhow::ensure;
use thenward_services::{ChangeSettings, GitSettings};

use crate::config::{Config, read_text};

/// GitHub and GitLab take a secret of any length, and a short one could be guessed.
const MIN_SECRET_BYTES: usize = 16;

/// Gives the area's settings, still without a compiler.
pub fn settings(config: &Config) -> anyhow::Result<ChangeSettings> {
    let git = &config.git;
    let secret = git.webhook_secret_file.as_deref().map(read_text).transpose()?.map(|text| text.trim().to_owned());
    ensure!(
        secret.as_ref().is_none_or(|secret| secret.len() >= MIN_SECRET_BYTES),
        "Under [git], the secret in webhook_secret_file needs at least {MIN_SECRET_BYTES} characters"
    );
    let is_address =
        |url: &String| url.contains("{commit}") && ["https://", "http://"].iter().any(|it| url.starts_with(it));
    ensure!(
        git.commit_url.as_ref().is_none_or(is_address),
        "Under [git], write commit_url as https://HOST/REPOSITORY/commit/{{commit}}"
    );
    let default = ChangeSettings::default();
    let max_compiles = config.puppet_server.as_ref().and_then(|server| server.max_compiles);
    Ok(ChangeSettings {
        max_compiles: max_compiles.map_or(default.max_compiles, |limit| limit.get().into()),
        git: GitSettings { webhook_secret: secret, commit_url: git.commit_url.clone() },
        ..default
    })
}
