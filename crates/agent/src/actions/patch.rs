//! Installs a node's updates, and records each version before and after.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;
use thenward_model::core::text::{count, some_of};
use thenward_model::executions::protocol::{JobEnding, Outcome};
use thenward_model::executions::workflow::{Patch, PatchRecord};
use thenward_model::fleet::package::{Package, PackageChange, changes_between};
use tokio::time::Instant;

use super::{Job, Program, Stop, Stream, process};
use crate::packages;
use crate::updates::{Records, without_architecture};

const NOT_ALLOWED: &str =
    "This node does not allow patching: its agent was started with --no-patching, or its SSH login sets no_patching";
/// How long a stop waits for word that the installation has begun, which over SSH arrives late.
const STOP_DELAY: Duration = Duration::from_secs(2);

pub async fn run(job: &mut Job, patch: &Patch) -> Result<Outcome, Stop> {
    let program = match program_for(job, patch) {
        Ok(program) => program,
        Err(reason) => return Ok(Outcome::failed(reason)),
    };
    let is_installing = Arc::new(AtomicBool::new(false));
    let stop = unless_installing(job.stopped(), is_installing.clone());
    let mut records = Records::default();
    let running = process::run_until(job, program, stop, |output, stream, bytes| {
        records.add(stream, bytes);
        match stream {
            Stream::Err => output.write(bytes),
            Stream::Out => is_installing.store(records.has("installing"), Ordering::Relaxed),
        }
    });
    if let Err(reason) = running.await? {
        return Ok(Outcome::failed(reason));
    }
    let record = read_record(&records);
    for PackageChange { name, before, after, .. } in &record.changes {
        let [before, after] = [before, after].map(|version| version.as_deref().unwrap_or("none"));
        job.output.write_line(&format!("{name}: {before} → {after}"));
    }
    if !records.has("done") {
        return Ok(Outcome { patched: Some(record.into()), ..Outcome::failed(records.failure()) });
    }
    let summary = summarize(patch, &record, &records);
    job.output.write_line(&summary);
    let result = json!({ "changed": record.changes.len(), "needs_reboot": records.needs_reboot() });
    let outcome = Outcome::because(JobEnding::Succeeded, summary);
    Ok(Outcome { result: result.as_object().cloned(), patched: Some(record.into()), ..outcome })
}

fn program_for(job: &Job, patch: &Patch) -> Result<Program, String> {
    if !job.tools.patching.is_allowed {
        return Err(NOT_ALLOWED.into());
    }
    let only = Patch::patterns(&patch.packages)?;
    if only.is_empty() && !patch.packages.is_empty() {
        return Err("“packages” is empty after its templates are filled in, so nothing was updated".into());
    }
    let flag = |is_set: bool| if is_set { "yes" } else { "" }.to_owned();
    let variables = [
        ("PATCH_ONLY", only.join(" ")),
        ("PATCH_EXCLUDE", Patch::patterns(&patch.exclude)?.join(" ")),
        ("PATCH_SECURITY", flag(patch.security)),
        ("PATCH_NOOP", flag(patch.noop)),
        ("PATCH_SECONDS", job.deadline.saturating_duration_since(Instant::now()).as_secs().to_string()),
    ];
    let variables = variables.map(|(name, value)| (name.to_owned(), value)).into();
    Ok(Program { variables, keeps_own_time: true, ..job.tools.patching.program("patch") })
}

/// Ends when `stop` does, unless packages are being installed by then. Killing dpkg or rpm would leave them broken.
async fn unless_installing(stop: impl Future<Output = Stop>, is_installing: Arc<AtomicBool>) -> Stop {
    let stop = stop.await;
    tokio::time::sleep(STOP_DELAY).await;
    if is_installing.load(Ordering::Relaxed) {
        std::future::pending::<()>().await;
    }
    stop
}

fn read_record(records: &Records) -> PatchRecord {
    let listed = |kind| records.values(kind).filter_map(packages::read_line).collect::<Vec<_>>();
    let before = listed("before");
    let planned: Vec<_> = records.versions("planned").collect();
    let is_planned = |name: &str| planned.iter().any(|(planned, _)| *planned == name);
    let after = if records.has("after") {
        listed("after")
    } else {
        let provider = before.first().map_or("", |package| &package.provider);
        let untouched = before.iter().filter(|package| !is_planned(&package.name)).cloned();
        untouched.chain(planned.iter().map(|(name, version)| Package::new(name, version, provider))).collect()
    };
    let is_held = |name: &str| records.values("held").any(|held| held == name);
    let remaining = records.values("remaining").map(without_architecture);
    let kept_back = remaining.filter(|name| !is_planned(name) && !is_held(name)).map(str::to_owned).collect();
    PatchRecord { changes: changes_between(&before, &after), kept_back }
}

fn summarize(patch: &Patch, record: &PatchRecord, records: &Records) -> String {
    let mut sentences = vec![match (record.changes.len(), patch.noop) {
        (0, _) => "Nothing to install".to_owned(),
        (changed, true) => format!("Would change {}", count(changed, "package")),
        (changed, false) => format!("Changed {}", count(changed, "package")),
    }];
    let lists = [
        ("Kept back", record.kept_back.iter().map(String::as_str).collect::<Vec<_>>()),
        ("Held", records.values("held").collect()),
        ("Not installed", records.values("absent").collect()),
    ];
    for (label, names) in lists.iter().filter(|(_, names)| !names.is_empty()) {
        sentences.push(format!("{label}: {}", some_of(names)));
    }
    if records.needs_reboot() == Some(true) {
        sentences.push("A reboot is needed".into());
    }
    sentences.join(". ")
}
