//! Two made-up weeks of hourly runs: deployments, a bad merge, a scale-out, drift, and a few things still wrong.

use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::core::list::Paging;
use thenward_model::fleet::node::Tool;
use thenward_model::fleet::report::{EventStatus, LogLine, Metric, PuppetHeader, ResourceEvent, RunContent};
use thenward_model::fleet::run::{Report, ResourceCounts, RunState};
use thenward_services::{Actor, Services, secret};
use thenward_wire::{Content, ReportedRun};

use super::sample::{Machine, machines};

const HISTORY_HOURS: i64 = 14 * 24 - 2;
/// How many hours ago each version went out, and the roles that it changed.
const DEPLOYMENTS: [(i64, &str); 10] = [
    (HISTORY_HOURS + 2, ""),
    (291, "shop proxy"),
    (244, "worker tomcat"),
    (196, "shop postgres mysql"),
    (BAD_MERGE, ""),
    (BAD_MERGE - 4, "shop tomcat"),
    (73, "proxy"),
    (46, "worker shop search"),
    (19, "shop tomcat redis"),
    (LATEST, "shop worker"),
];
/// How many hours ago a syntax error was merged.
const BAD_MERGE: i64 = 123;
/// How many hours ago the newest version went out.
const LATEST: i64 = 5;
/// How many hours ago the last four shop machines were added.
const SCALE_OUT: i64 = 73;
const SYNTAX_ERROR: &str = "Could not retrieve catalog from remote server: Error 500 on SERVER: \
    Syntax error at '}' (file: profile/manifests/logging.pp, line: 41)";
const NO_KEY: &str = "Could not retrieve catalog from remote server: Error 500 on SERVER: \
    Function lookup() did not find a value for the name 'backup::bucket'";
const NO_PACKAGE: &str = "change from '2.7.1' to '2.8.0' failed: Version '2.8.0' for 'worker' was not found";

/// Submits the history that ends at `now`. It does nothing if there are nodes already.
pub async fn create(services: &Services, now: DateTime<Utc>) -> anyhow::Result<()> {
    let actor = Actor::CommandLine;
    if services.nodes.nodes(&actor, &Default::default(), &Paging::first(1)).await?.total > 0 {
        return Ok(());
    }
    for (seed, machine) in (0..).zip(machines()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let first = if machine.role == "shop" && machine.number > 10 { SCALE_OUT } else { HISTORY_HOURS };
        let last = if machine.role == "worker" && machine.number == 8 { 70 } else { 0 };
        let phase = TimeDelta::seconds(random.i64(60..3540));
        let mut submissions = Vec::new();
        let mut release = version(deployment(first - 1).0);
        for hours in (last..first).rev() {
            let age = TimeDelta::hours(hours) + phase;
            if hours == first - 1 || hours % 24 == 0 {
                submissions.push(machine.submission(now - age, machine.facts(age)));
            }
            let (since, changed_roles) = deployment(hours);
            if hours == first - 1 || (changed_roles.contains(machine.role) && release != version(since)) {
                release = version(since);
                let catalog = (machine.tool() == Tool::Puppet).then(|| machine.catalog(&release));
                submissions.extend(catalog.map(|catalog| machine.submission(now - age, catalog)));
            }
            let is_new_machine = hours == first - 1 && first == SCALE_OUT;
            let run = run(&machine, hours, is_new_machine, now - age, &mut random);
            submissions.push(machine.submission(run.report.finished_at, Content::Run(Box::new(run))));
        }
        if machine.tool() == Tool::Puppet {
            submissions.push(machine.submission(now - TimeDelta::hours(last) - phase, machine.catalog(&release)));
        }
        services.ingest.submit_history(&actor, machine.tool(), submissions).await?;
        if let Some(collector) = machine.collector() {
            services.puppetdb.note_query(&actor, &collector.ast()).await?;
        }
    }
    Ok(())
}

/// Makes up the run that a machine had `hours` ago.
fn run(
    machine: &Machine,
    hours: i64,
    is_new_machine: bool,
    at: DateTime<Utc>,
    random: &mut fastrand::Rng,
) -> ReportedRun {
    let role = machine.role;
    let number = machine.number;
    let (since, changed_roles) = deployment(hours);
    let event = |kind: &str, title: &str, property: &str, status, message: &str| ResourceEvent {
        property: Some(property.into()),
        message: Some(message.into()),
        ..ResourceEvent::bare(kind, title, status, at)
    };
    let deploy = |status| {
        let diff = format!(
            "@@ -4 +4 @@\n-release = {}\n+release = {}",
            &version(deployment(since).0)[..8],
            &version(since)[..8]
        );
        let file = ResourceEvent {
            diff: Some(diff),
            ..event("File", &machine.config_file(), "content", status, "content changed")
        };
        vec![file, event("Service", role, "ensure", status, "Triggered 'refresh' from 1 event")]
    };
    let is_noop = role == "proxy" && number == 2 && hours < 30;
    let (state, events, message) = match role {
        "shop" | "worker" | "tomcat" if since == BAD_MERGE && number.is_multiple_of(3) => {
            (RunState::StaleCatalog, Vec::new(), Some(SYNTAX_ERROR))
        }
        "shop" | "worker" | "tomcat" if since == BAD_MERGE => (RunState::Failed, Vec::new(), Some(SYNTAX_ERROR)),
        "postgres" if number == 3 && hours < 19 => (RunState::StaleCatalog, Vec::new(), Some(NO_KEY)),
        "worker" if since == LATEST && (4..=6).contains(&number) => (
            RunState::Failed,
            vec![event("Package", role, "ensure", EventStatus::Failure, NO_PACKAGE)],
            Some(NO_PACKAGE),
        ),
        _ if is_noop => (RunState::Pending, deploy(EventStatus::Noop), None),
        _ if is_new_machine || (hours == since - 1 && changed_roles.contains(role)) => {
            (RunState::Changed, deploy(EventStatus::Success), None)
        }
        "worker" if number <= 2 && hours < 46 => (
            RunState::Changed,
            vec![event("Exec", "refresh-queue-map", "returns", EventStatus::Success, "executed successfully")],
            None,
        ),
        _ if machine.tool() == Tool::Puppet && random.u32(..220) == 0 => {
            let drift =
                event("File", "/etc/ssh/sshd_config", "mode", EventStatus::Success, "mode changed '0644' to '0600'");
            (RunState::Corrected, vec![ResourceEvent { corrective: true, ..drift }], None)
        }
        _ => (RunState::Unchanged, Vec::new(), None),
    };

    let seconds = 9.0 + random.f64() * 6.0 + 7.0 * events.len() as f64;
    let count = |status| events.iter().filter(|event| event.status == status).count() as u32;
    // A node with a stale catalog still reports an earlier version.
    let code = if state == RunState::StaleCatalog {
        deployment(since.max(if role == "postgres" { 19 } else { 0 })).0
    } else {
        since
    };
    let message = message.map(|message| {
        let source = if events.is_empty() { "" } else { "/Stage[main]/Profile::Worker/Package[worker]/ensure: " };
        format!("{source}{message}")
    });
    let report = Report {
        noop: is_noop,
        environment: Some(machine.environment().into()),
        code_version: (machine.tool() == Tool::Puppet).then(|| version(code)),
        message,
        resources: Some(ResourceCounts {
            total: 140 + 9 * role.len() as u32,
            changed: count(EventStatus::Success),
            pending: count(EventStatus::Noop),
            failed: count(EventStatus::Failure),
            skipped: 0,
        }),
        ..Report::bare(state, at, at + TimeDelta::milliseconds((seconds * 1000.0) as i64))
    };
    let header = (machine.tool() == Tool::Puppet).then(|| header(machine, &report));
    ReportedRun { content: content(&report, events, seconds), report, header, code_scope: None, machine: None }
}

/// The deployment that was in force this many hours ago.
fn deployment(hours: i64) -> (i64, &'static str) {
    DEPLOYMENTS.into_iter().rfind(|(since, _)| hours < *since).unwrap_or(DEPLOYMENTS[0])
}

fn version(deployed_hours_ago: i64) -> String {
    secret::digest(&deployed_hours_ago.to_string())[..40].to_owned()
}

fn header(machine: &Machine, report: &Report) -> PuppetHeader {
    let status = match report.state {
        RunState::Failed => "failed",
        RunState::Changed | RunState::Corrected => "changed",
        _ => "unchanged",
    };
    PuppetHeader {
        hash: secret::digest(&format!("{} {}", machine.name, report.started_at))[..40].to_owned(),
        status: Some(status.into()),
        configuration_version: report.code_version.clone(),
        producer: machine.compiler(),
        ..PuppetHeader::default()
    }
}

fn content(report: &Report, events: Vec<ResourceEvent>, seconds: f64) -> RunContent {
    let line = |level: &str, message: String| LogLine {
        level: level.into(),
        source: "Puppet".into(),
        message,
        ..LogLine::default()
    };
    let failure = report.message.clone().map(|message| line("err", message));
    let logs = [line("info", "This run is sample data".into())]
        .into_iter()
        .chain(failure)
        .chain([line("notice", format!("Applied catalog in {seconds:.2} seconds"))]);
    let metric = |(name, share): (&str, f64)| {
        Some(Metric {
            category: "time".into(),
            name: name.into(),
            value: serde_json::Number::from_f64(seconds * share)?,
        })
    };
    let shares = [
        ("config_retrieval", 0.34),
        ("fact_generation", 0.21),
        ("file", 0.17),
        ("plugin_sync", 0.12),
        ("service", 0.09),
        ("package", 0.05),
    ];
    RunContent { events, logs: logs.collect(), metrics: shares.into_iter().filter_map(metric).collect() }
}
