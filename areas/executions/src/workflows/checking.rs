//! Checks a workflow's text together with the stored workflows that it calls or extends.
//!
//! The checker runs on another thread, since a large file takes long enough to hold up job results.

use thenward_core::{Actor, Core, Error, Result, run_blocking};
use thenward_model::core::rights::Permission;
use thenward_model::executions::checker::{self, Library, MAX_LIBRARY_FILES};
use thenward_model::executions::workflow::{Checked, Problem, Work, Workflow, WorkflowFile};
use thenward_store::Db;

use super::ownership::saver;

/// Reads as much of a workflow as can be read, and lists its problems.
pub async fn check(core: &Core, actor: &Actor, name: Option<&str>, source: &str) -> Result<Checked> {
    actor.require(Permission::ReadWithinLimit)?;
    let mut library = library_for(&mut core.read(), actor, name, source).await?;
    super::secrets::hide_in_library(core, actor, &mut library).await?;
    let name = name.map(str::to_owned);
    let source = source.to_owned();
    run_blocking(move || checker::check(&source, name.as_deref(), &library)).await
}

/// Reads a workflow, and fails if it has any problem.
pub async fn sound_workflow(core: &Core, actor: &Actor, name: &str, source: &str) -> Result<Workflow> {
    without_problems(check(core, actor, Some(name), source).await?)
}

/// Reads a stored workflow, and limits each of its parts to the nodes of whoever saved that part.
pub async fn confined_workflow(core: &Core, file: WorkflowFile) -> Result<Workflow> {
    let WorkflowFile { name, version, source, .. } = file;
    let mut db = core.read();
    let mut library = library_for(&mut db, &Actor::CommandLine, Some(&name), &source).await?;
    let check = move || {
        let checked = checker::check(&source, Some(&name), &library);
        library.0.insert(name, (version, source));
        (checked, library)
    };
    let (checked, library) = run_blocking(check).await?;
    let mut workflow = without_problems(checked)?;
    confine(&mut db, &mut workflow, &library).await?;
    Ok(workflow)
}

/// Loads the stored workflows that `source` names, and those that they name.
///
/// A limited user's text may name only their own workflows, and those that the stored text of `name` already names.
pub async fn library_for(db: &mut Db, actor: &Actor, name: Option<&str>, source: &str) -> Result<Library> {
    let mut wanted = Library::named_in(source);
    if let Some(rights) = actor.limit() {
        let stored = match name.filter(|name| rights.covers_workflow(name)) {
            Some(name) => db.workflow(name).await?,
            None => None,
        };
        let already_named = stored.map(|file| Library::named_in(&file.source)).unwrap_or_default();
        wanted.retain(|other| rights.covers_workflow(other) || already_named.contains(other));
    }
    let mut library = Library::default();
    while let Some(name) = wanted.pop() {
        if library.0.contains_key(&name) {
            continue;
        }
        let Some(file) = db.workflow(&name).await? else { continue };
        if library.0.len() == MAX_LIBRARY_FILES {
            return Err(Error::Invalid(format!("A workflow may use at most {MAX_LIBRARY_FILES} others")));
        }
        wanted.extend(Library::named_in(&file.source));
        library.0.insert(name, (file.version, file.source));
    }
    Ok(library)
}

/// Returns the names of the files that use another, and have a problem.
pub fn broken_callers(files: Vec<WorkflowFile>) -> Vec<String> {
    let library = Library(files.into_iter().map(|file| (file.name, (file.version, file.source))).collect());
    let is_broken = |name: &str, source: &str| {
        !Library::named_in(source).is_empty() && !checker::check(source, Some(name), &library).problems.is_empty()
    };
    library.0.iter().filter(|(name, (_, source))| is_broken(name, source)).map(|(name, _)| name.clone()).collect()
}

fn without_problems(Checked { workflow, problems, .. }: Checked) -> Result<Workflow> {
    if problems.is_empty() { Ok(workflow) } else { Err(Error::Problems(problems)) }
}

/// Limits a workflow, and each one that it calls, to the nodes of whoever saved it or a file that it extends.
///
/// Without this, a limited operator could write something for another person to run on every node. For the same
/// reason, it fails if any of those who saved a workflow with a command had no right to run commands.
async fn confine(db: &mut Db, workflow: &mut Workflow, library: &Library) -> Result<()> {
    let mut next = Some(workflow.name.clone());
    while let Some((name, (version, source))) = next.and_then(|name| library.0.get_key_value(&name)) {
        let saver = saver(db, name, *version).await?;
        if saver.as_ref().is_some_and(|saver| !saver.could_run_commands) && workflow.runs_commands() {
            let message = format!(
                "{name} leads to a command, and was last saved by someone who may not run commands. Someone with that \
                 right must save a new version of it"
            );
            return Err(Error::Problems(vec![Problem { line: 1, column: 1, step: None, message, suggestion: None }]));
        }
        if let Some(nodes) = saver.and_then(|saver| saver.rights.nodes) {
            workflow.limit(&nodes);
        }
        next = Library::base_of(source);
    }
    for step in &mut workflow.steps {
        if let Work::Workflow(call) = &mut step.work {
            Box::pin(confine(db, &mut call.workflow, library)).await?;
        }
    }
    Ok(())
}
