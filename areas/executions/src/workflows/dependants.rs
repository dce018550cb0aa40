//! Keeps a workflow from being changed or deleted under the workflows that call or extend it.

use thenward_core::{Actor, Core, Error, Result, run_blocking};
use thenward_model::core::text::{count, some_of};
use thenward_model::executions::checker::{self, Library};
use thenward_model::executions::workflow::{Problem, WorkflowFile};
use thenward_store::Db;

use super::HOW_TO_FORCE;

/// A workflow that has no problem now, and would have one.
pub struct Broken {
    name: String,
    problem: Problem,
}

/// Finds the saved workflows that would break if `name` had the text `source`.
pub async fn broken_by(core: &Core, name: &str, source: &str) -> Result<Vec<Broken>> {
    let files = core.read().workflow_files().await?;
    let name = name.to_owned();
    let source = source.to_owned();
    run_blocking(move || {
        let dependants = dependants_of(&files, &name);
        let mut library = Library(files.into_iter().map(|file| (file.name, (file.version, file.source))).collect());
        let first_problem = |library: &Library, name: &str| {
            checker::check(&library.0[name].1, Some(name), library).problems.into_iter().next()
        };
        let sound: Vec<_> = dependants.into_iter().filter(|name| first_problem(&library, name).is_none()).collect();
        library.0.insert(name, (0, source));
        sound.into_iter().filter_map(|name| Some(Broken { problem: first_problem(&library, &name)?, name })).collect()
    })
    .await
}

/// Fails if any workflow would break, apart from those in `spared`.
pub fn refuse_breaking(actor: &Actor, mut broken: Vec<Broken>, spared: &[String]) -> Result<()> {
    broken.retain(|workflow| !spared.contains(&workflow.name));
    if broken.is_empty() {
        return Ok(());
    }
    let example = broken.iter().find(|workflow| is_visible(actor, &workflow.name));
    let example = example.map(|Broken { name, problem }| format!(" In {name}: {problem}")).unwrap_or_default();
    let names = describe(actor, broken.into_iter().map(|workflow| workflow.name).collect());
    Err(Error::Conflict(format!("This change would break {names}.{example} Change that first. {HOW_TO_FORCE}")))
}

/// Fails if a saved workflow calls or extends `name`.
pub async fn refuse_deleting(db: &mut Db, actor: &Actor, name: &str) -> Result<()> {
    let dependants = dependants_of(&db.workflow_files().await?, name);
    if dependants.is_empty() {
        return Ok(());
    }
    let names = describe(actor, dependants);
    Err(Error::Conflict(format!(
        "{name} is used by {names}, which could no longer run. Change that first, or use the force option"
    )))
}

/// The names of the workflows that call or extend `name`, directly or through others. Direct ones come first.
fn dependants_of(files: &[WorkflowFile], name: &str) -> Vec<String> {
    let mut found = vec![name];
    let mut visited = 0;
    while let Some(&used) = found.get(visited) {
        visited += 1;
        // Looking for the name in the text spares parsing most files.
        for file in files.iter().filter(|file| file.source.contains(used)) {
            if !found.contains(&file.name.as_str()) && Library::named_in(&file.source).iter().any(|name| name == used) {
                found.push(&file.name);
            }
        }
    }
    found.into_iter().skip(1).map(str::to_owned).collect()
}

/// Names the workflows that the actor may see, and counts the rest.
fn describe(actor: &Actor, names: Vec<String>) -> String {
    let (visible, hidden): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| is_visible(actor, name));
    let visible = (!visible.is_empty()).then(|| some_of(&visible));
    let hidden = (!hidden.is_empty()).then(|| format!("{} outside your limit", count(hidden.len(), "workflow")));
    visible.into_iter().chain(hidden).collect::<Vec<_>>().join(" and ")
}

pub fn is_visible(actor: &Actor, workflow: &str) -> bool {
    actor.limit().is_none_or(|rights| rights.covers_workflow(workflow))
}
