//! Applies what the fleet's tasks call sensitive to workflows, and hides those values in their texts.

use thenward_core::{Actor, Core, Error, Result, run_blocking};
use thenward_model::executions::checker::{self, Library};
use thenward_model::executions::workflow::{Checked, Problem, SensitiveInputs, Workflow, WorkflowFile};
use thenward_model::fleet::role_rules::RoleRules;
use thenward_model::fleet::secret_names::SecretNames;
use thenward_store::Db;

use super::checking::library_for;

/// Marks the workflow's sensitive values as secrets.
pub async fn mark(db: &mut Db, workflow: &mut Workflow) -> Result<()> {
    let known = if workflow.gives_tasks_values() { db.sensitive_inputs().await? } else { SensitiveInputs::new() };
    workflow.mark_sensitive(&known);
    Ok(())
}

/// Like [`mark`], for a workflow that is about to run. It fails if a step would show one of those secrets.
pub async fn mark_for_start(db: &mut Db, workflow: &mut Workflow) -> Result<()> {
    mark(db, workflow).await?;
    for step in &workflow.steps {
        if let Some(message) = workflow.misplaced_secret(step) {
            let problem = Problem { line: 1, column: 1, step: Some(step.name.clone()), message, suggestion: None };
            return Err(Error::Problems(vec![problem]));
        }
    }
    Ok(())
}

/// Marks the sensitive values of a checked file, and adds the warnings about its secrets.
pub async fn with_warnings(core: &Core, mut checked: Checked) -> Result<Checked> {
    let mut db = core.read();
    mark(&mut db, &mut checked.workflow).await?;
    let roles = db.roles().await?;
    let traits = db.traits().await?;
    let names = core.secret_names().clone();
    let add_warnings = move || {
        let roles = RoleRules::with_traits(roles, traits).map_err(Error::internal)?;
        checked.warnings = checker::warnings_on_secrets(&checked, &roles, &names);
        Ok(checked)
    };
    run_blocking(add_warnings).await?
}

/// Fails if a text has a placeholder as a value, so that a viewer's copy never replaces the real one.
pub async fn refuse_placeholders(source: &str) -> Result<()> {
    let problems = placeholders(source).await?;
    if problems.is_empty() { Ok(()) } else { Err(Error::Problems(problems)) }
}

pub async fn placeholders(source: &str) -> Result<Vec<Problem>> {
    let source = source.to_owned();
    run_blocking(move || checker::placeholders(&source)).await
}

/// Gives a stored file without its secrets, unless the actor may read them.
pub async fn as_seen_by(core: &Core, actor: &Actor, mut file: WorkflowFile) -> Result<WorkflowFile> {
    if let Some(names) = core.hidden_from(actor)
        && checker::may_hold_secrets(&file.source)
    {
        let mut db = core.read();
        let known = db.sensitive_inputs().await?;
        file.source = hide(&mut db, &known, Some(names), &file.name, &file.source).await?;
    }
    Ok(file)
}

/// Hides the secrets in the files that a text uses, unless the actor may read them. A check shows what they hold.
pub async fn hide_in_library(core: &Core, actor: &Actor, library: &mut Library) -> Result<()> {
    let Some(names) = core.hidden_from(actor).filter(|_| !library.0.is_empty()) else { return Ok(()) };
    let mut db = core.read();
    let known = db.sensitive_inputs().await?;
    for (name, (_, source)) in &mut library.0 {
        *source = hide(&mut db, &known, Some(names), name, source).await?;
    }
    Ok(())
}

/// Gives a workflow's text as the audit log records it, which is without its secrets.
pub async fn for_audit(db: &mut Db, known: &SensitiveInputs, name: &str, source: &str) -> Result<String> {
    hide(db, known, None, name, source).await
}

async fn hide(
    db: &mut Db,
    known: &SensitiveInputs,
    names: Option<&SecretNames>,
    name: &str,
    source: &str,
) -> Result<String> {
    if !checker::may_hold_secrets(source) {
        return Ok(source.to_owned());
    }
    let library = library_for(db, &Actor::CommandLine, Some(name), source).await?;
    let known = known.clone();
    let names = names.cloned();
    let name = name.to_owned();
    let source = source.to_owned();
    run_blocking(move || hide_with(&library, &known, names.as_ref(), &name, &source)).await
}

/// Gives a workflow's text without its secrets. `library` has the workflows that it uses.
pub fn hide_with(
    library: &Library,
    known: &SensitiveInputs,
    names: Option<&SecretNames>,
    name: &str,
    source: &str,
) -> String {
    let mut checked = checker::check(source, Some(name), library);
    checked.workflow.mark_sensitive(known);
    checker::without_secrets(source, &checked, names)
}
