//! Applies a folder of definitions in one transaction. A preview makes the same changes, and rolls them back.

mod drafts;
mod files;
mod history;
mod plan;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use thenward_automation::Destinations;
use thenward_ca::SigningPolicy;
use thenward_core::{Actor, Core, Error, Result, version_of};
use thenward_executions::{Executor, Workflows};
use thenward_fleet::Roles;
use thenward_machines::{Groups, HealthChecks};
use thenward_model::core::apply::{Applied, Apply, ApplyPlan, Kind};
use thenward_model::core::audit::Change;
use thenward_model::core::rights::Permission;
use thenward_model::core::text::{count, shorten};
use thenward_store::Write;

use self::drafts::Drafts;
use self::files::File;
use self::history::{History, stored_versions};
use crate::areas::Areas;

/// The one policy goes by this name.
const POLICY_NAME: &str = "signing-policy";
const MAX_PROBLEMS_SHOWN: usize = 50;

/// The use cases for definitions that are kept in files.
pub struct Definitions {
    core: Arc<Core>,
    executor: Arc<Executor>,
    roles: Arc<Roles>,
    policy: Arc<SigningPolicy>,
    workflows: Arc<Workflows>,
    destinations: Arc<Destinations>,
    groups: Arc<Groups>,
    checks: Arc<HealthChecks>,
}

/// Names one definition.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Id {
    kind: Kind,
    name: String,
}

/// What is wrong with the files, as lines that each start with a path.
#[derive(Default)]
struct Problems(Vec<String>);

impl Definitions {
    pub(crate) fn new(areas: &Areas) -> Self {
        Self {
            core: areas.core.clone(),
            executor: areas.executions.executor.clone(),
            roles: areas.fleet.roles.clone(),
            policy: areas.ca.signing_policy.clone(),
            workflows: areas.executions.workflows.clone(),
            destinations: areas.automation.destinations.clone(),
            groups: areas.machines.groups.clone(),
            checks: areas.machines.health_checks.clone(),
        }
    }

    /// Lists the definitions that were applied from files, with what has become of each.
    pub async fn applied(&self, actor: &Actor) -> Result<Vec<Applied>> {
        actor.require(Permission::Read)?;
        let mut db = self.core.read();
        let (history, stored) = (History::read(&mut db).await?, stored_versions(&mut db).await?);
        Ok(history.ids().iter().filter_map(|id| history.describe(id, &stored)).collect())
    }

    /// Makes the definitions what the files say, all or none.
    pub async fn apply(&self, actor: &Actor, request: &Apply) -> Result<ApplyPlan> {
        let who = actor.require(Permission::Administer)?;
        let files = files::identify(actor, &request.files)?;
        let mut db = self.core.read();
        let (history, stored) = (History::read(&mut db).await?, stored_versions(&mut db).await?);
        let known = db.sensitive_inputs().await?;
        let mut without_file = history.ids();
        without_file.retain(|id| !files.contains_key(id) && stored.contains_key(id) && id.kind != Kind::Policy);
        let deleted = if request.prune { without_file.as_slice() } else { &[] };
        let Drafts { changes, mut roles, mut effects, mut objections } = self.draft(actor, &files, deleted).await?;

        let mut driver = self.executor.begin_for(actor, who).await?;
        let is_current =
            stored_versions(&mut driver.write).await? == stored && History::read(&mut driver.write).await? == history;
        let Some(role_change) = roles.confirm(&mut driver.write).await?.filter(|_| is_current) else {
            return Err(Error::Outdated(
                "Someone saved a definition while the files were being applied, so nothing was changed. Apply them \
                 again"
                    .into(),
            ));
        };
        let mut made = BTreeMap::new();
        let mut problems = Problems::default();
        for (id, draft) in changes {
            let outcome = draft.store(&mut driver, actor, &id.name, &known).await;
            let change = problems.note(files.get(&id).map_or(&id.name, |file| &file.path), outcome)?;
            made.extend(change.map(|change| (id, change)));
        }
        problems.refuse()?;
        let names = self.core.secret_names();
        let of_role = |name: &String| (Id::new(Kind::Role, name), roles.shown_role_change(name, names));
        let of_trait = |name: &String| (Id::new(Kind::Trait, name), roles.shown_trait_change(name, names));
        made.extend(role_change.roles.iter().map(of_role).chain(role_change.traits.iter().map(of_trait)));

        objections.extend(made.keys().filter_map(|id| history.objection(id, &stored)));
        objections.extend(role_change.objections.clone());
        effects.extend(plan::effects_on_nodes(&role_change));
        let mut warnings = role_change.warnings.clone();
        if !request.prune {
            warnings.extend(
                without_file
                    .iter()
                    .map(|id| format!("The {id} no longer has a file. Apply with the prune option to delete it")),
            );
        }
        let replaced: Vec<_> = made.keys().map(|id| (id.to_string(), stored.get(id))).collect();
        let plan = ApplyPlan {
            digest: version_of(&(&request.files, replaced, &role_change.digest, &effects, &objections)),
            unchanged: files.keys().filter(|id| !made.contains_key(id)).count() as u64,
            changes: made.into_iter().map(|(id, change)| plan::describe_change(id, &change)).collect(),
            effects,
            warnings,
            objections,
        };
        if request.preview {
            return Ok(plan);
        }
        check_plan(request, &plan)?;
        roles.store(&mut driver.write, who, &role_change).await?;
        record(&mut driver.write, who, history, &files, &plan).await?;
        driver.commit().await?;
        Ok(plan)
    }
}

/// Fails if the plan is not the one that was shown, or has objections and is not forced.
fn check_plan(request: &Apply, plan: &ApplyPlan) -> Result<()> {
    if request.digest.as_ref().is_some_and(|digest| *digest != plan.digest) {
        return Err(Error::Conflict(
            "The plan has changed since it was previewed, so nothing was changed. Preview it again".into(),
        ));
    }
    if !request.force && !plan.objections.is_empty() {
        let objections = shorten(&plan.objections.join(". "), 2000);
        return Err(Error::Conflict(format!(
            "{objections}. Nothing was changed. To do it anyway, use the force option"
        )));
    }
    Ok(())
}

/// Notes the version of each definition that has a file, and forgets the definitions that are gone.
async fn record(
    write: &mut Write,
    who: &str,
    before: History,
    files: &BTreeMap<Id, File>,
    plan: &ApplyPlan,
) -> Result<()> {
    let stored = stored_versions(write).await?;
    let mut history = before.clone();
    for id in before.ids().iter().filter(|id| !stored.contains_key(id)) {
        history.forget(id);
    }
    for (id, version) in stored.iter().filter(|(id, _)| files.contains_key(id)) {
        history.record(id, version, write.now(), who);
    }
    if history != before || !plan.changes.is_empty() {
        history.save(write).await?;
        let summary = format!("Files were applied, with {}", count(plan.changes.len(), "change"));
        let changed: Vec<_> =
            plan.changes.iter().map(|it| format!("{} {} {}", it.operation, it.kind, it.name)).collect();
        write.audit_append("files.applied", &summary, &Change::new("files", (), changed)).await?;
    }
    Ok(())
}

impl Id {
    fn new(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.to_owned() }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Policy => formatter.write_str("signing policy"),
            kind => write!(formatter, "{kind} {}", self.name),
        }
    }
}

impl Problems {
    fn add(&mut self, path: &str, problem: &str) {
        self.0.push(format!("{}: {problem}", shorten(path, 300)));
    }

    /// Keeps an error that is the file's fault, and gives `None` for it. Any other error is passed on.
    fn note<T>(&mut self, path: &str, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => return Ok(Some(value)),
            Err(Error::Problems(problems)) => {
                for problem in problems {
                    self.add(&format!("{path}:{}:{}", problem.line, problem.column), &problem.to_string());
                }
            }
            Err(error @ (Error::Invalid(_) | Error::Conflict(_))) => self.add(path, &error.to_string()),
            Err(other) => return Err(other),
        }
        Ok(None)
    }

    /// Fails if there is any problem.
    fn refuse(self) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let lines = self.0[..self.0.len().min(MAX_PROBLEMS_SHOWN)].join("\n");
        Err(Error::Invalid(format!(
            "The files have {}, so nothing was changed.\n{lines}",
            count(self.0.len(), "problem")
        )))
    }
}
