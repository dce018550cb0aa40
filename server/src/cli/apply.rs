//! `thenward apply`, which makes the server's definitions what a folder's files say.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;
use thenward_model::core::apply::{Apply, ApplyPlan, Kind, POLICY_FILE, ROLES_FILE};
use thenward_model::core::text::count;
use thenward_model::yaml;

use super::client::Client;
use super::output::{Format, print, printable_lines, warn};
use crate::config::read_text;

#[derive(clap::Args)]
pub struct Options {
    /// The folder, with roles/, traits/, workflows/, checks/, groups/, destinations/ and signing-policy.yaml
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Only print the plan
    #[arg(long)]
    preview: bool,
    /// Delete the definitions that were applied before, and no longer have a file
    #[arg(long)]
    prune: bool,
    /// Apply even if that overwrites an edit made elsewhere, takes a role from nodes, or breaks a workflow
    #[arg(long)]
    force: bool,
    /// Do not ask for confirmation. Without a terminal, the command never asks
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    client: Client,
    #[command(flatten)]
    format: Format,
}

impl Options {
    pub async fn run(self) -> anyhow::Result<()> {
        let files = read_folder(&self.folder)?;
        let request = Apply { files, prune: self.prune, force: self.force, preview: true, digest: None };
        let plan: ApplyPlan = self.client.post("apply", &request).await?;
        self.format.print(&plan, || printable_lines(&describe(&plan)))?;
        warn(&plan.warnings);
        if !self.force && !plan.objections.is_empty() {
            bail!("Nothing was changed, because of the plan's objections. Change the files, or use --force");
        }
        if self.preview {
            return Ok(());
        }
        if !plan.changes.is_empty() && !self.yes && std::io::stdin().is_terminal() {
            eprint!("Apply this plan? [y/N] ");
            let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
            ensure!(matches!(answer.trim(), "y" | "Y" | "yes"), "Nothing was changed");
        }
        // A plan with no changes is applied too, so that the server notes which definitions have files.
        let request = Apply { preview: false, digest: Some(plan.digest), ..request };
        let applied: ApplyPlan = self.client.post("apply", &request).await?;
        if !self.format.json && !applied.changes.is_empty() {
            print(&format!("Applied {}\n", count(applied.changes.len(), "change")))?;
        }
        Ok(())
    }
}

fn describe(plan: &ApplyPlan) -> String {
    let mut lines = Vec::new();
    for change in &plan.changes {
        lines.push(format!("{} {} {}", change.operation, change.kind, change.name));
        lines.extend(change.diff.lines().map(|line| format!("    {line}")));
        if change.diff.is_empty() {
            lines.push("    Only secrets, comments or layout differ".into());
        }
    }
    lines.extend(plan.effects.iter().cloned());
    lines.extend(plan.objections.iter().map(|objection| format!("Objection: {objection}")));
    lines.push(format!("Plan: {}, {} unchanged\n", count(plan.changes.len(), "change"), plan.unchanged));
    lines.join("\n")
}

/// Reads the YAML files of the folder, by their paths in it. A file that would be passed over gets a warning.
fn read_folder(folder: &Path) -> anyhow::Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::new();
    for entry in entries(folder)? {
        let kind = Kind::of_folder(&entry);
        let path = folder.join(&entry);
        if let Some(kind) = kind {
            for name in entries(&path)? {
                let file = path.join(&name);
                ensure!(!file.is_dir(), "{} is a folder. Put its files directly in {entry}/", file.display());
                if is_yaml(&name) {
                    files.insert(format!("{entry}/{name}"), read_definition(kind, &file)?);
                } else if is_yaml(&name.to_lowercase()) {
                    bail!("{} would not be applied. Write its extension in lower case", file.display());
                } else if !name.ends_with(".md") {
                    warn(&[format!("{} is not applied, since it does not end in .yaml", file.display())]);
                }
            }
        } else if [ROLES_FILE, POLICY_FILE].contains(&entry.replace(".yml", ".yaml").as_str()) {
            files.insert(entry, read_text(&path)?);
        } else if is_yaml(&entry.to_lowercase())
            || entries(&path).is_ok_and(|names| names.iter().any(|name| is_yaml(name)))
        {
            warn(&[format!("{} is not applied. `thenward apply --help` lists the files that are", path.display())]);
        }
    }
    ensure!(!files.is_empty(), "{} has no file to apply. `thenward apply --help` says where they go", folder.display());
    Ok(files)
}

/// Lists the names in a folder, apart from hidden ones.
fn entries(folder: &Path) -> anyhow::Result<Vec<String>> {
    let list = || std::fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<std::io::Result<Vec<_>>>();
    let names = list().map_err(|error| anyhow!("Cannot read {}: {error}", folder.display()))?;
    Ok(names.iter().map(|name| name.to_string_lossy().into_owned()).filter(|name| !name.starts_with('.')).collect())
}

fn is_yaml(name: &str) -> bool {
    name.ends_with(".yaml") || name.ends_with(".yml")
}

/// Reads a file. In a destination's, `{ env: NAME }` stands for that environment variable, to keep secrets out of Git.
fn read_definition(kind: Kind, path: &Path) -> anyhow::Result<String> {
    let text = read_text(path)?;
    // The server reports what is wrong with a file, together with the problems of the others.
    let (Kind::Destination, Ok(Value::Object(mut fields))) = (kind, yaml::read(&text)) else { return Ok(text) };
    for key in ["url", "authorization"] {
        if let Some(variable) = fields.get(key).and_then(|value| value["env"].as_str()) {
            let value = std::env::var(variable).ok().filter(|value| !value.is_empty());
            let value = value.with_context(|| format!("{}: The variable {variable} is not set", path.display()))?;
            fields.insert(key.into(), value.into());
        }
    }
    Ok(Value::Object(fields).to_string())
}
