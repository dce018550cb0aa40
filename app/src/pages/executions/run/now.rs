//! "Run now": the built-in workflows for a command, a task, a service and Puppet, as the tabs of one page.

use thenward_model::JsonObject;
use thenward_model::executions::start::Start;

use crate::pages::prelude::*;

/// The hidden field that only the forms of Run now have. It names the task whose parameters the form shows.
pub const SHOWN_TASK_FIELD: &str = "shown_task";
/// The field with all of a task's parameters, or a command's variables, as JSON.
const WITH_FIELD: &str = "open[with]";

/// Each workflow's name, and its tab's label.
const TABS: [(&str, &str); 4] =
    [("command", "Command or script"), ("task", "Task"), ("service", "Service"), ("converge", "Puppet or Chef")];

/// Whether the path is that of one of the tabs.
pub fn is_run_now(path: &str) -> bool {
    TABS.iter().any(|(name, _)| path == preview_path(name, ""))
}

/// Whether a built-in workflow is one of the tabs.
pub fn has_tab(workflow: &str) -> bool {
    TABS.iter().any(|(name, _)| *name == workflow)
}

/// Whether a built-in workflow does whatever is typed, so that it runs only on nodes that were asked for.
pub fn needs_selector(workflow: &str) -> bool {
    has_tab(workflow) && workflow != "converge"
}

/// `/run` leads to the first tab that the visitor may use.
pub async fn page(visit: &Visit) -> Result<Page> {
    visit.actor.require(Permission::Run)?;
    Ok(match offered(visit).next() {
        Some((name, _)) => Page::redirect(preview_path(name, visit.query.text("only"))),
        None => Page::new("Run now", card(empty("Nothing to run here", "Your access is limited to saved workflows."))),
    })
}

/// Renders the tabs. The nodes stay chosen from one to the next.
pub fn tabs(visit: &Visit, current: &str, only: Option<&str>) -> Markup {
    html! {
        nav.tabs aria-label="What to run" {
            @for (name, label) in offered(visit) {
                a href=(preview_path(name, only.unwrap_or_default()))
                    aria-current=[(name == current).then_some("page")] { (label) }
            }
        }
    }
}

/// Returns a form's fields as its address may hold them: without secrets in `with`, and without another task's values.
pub fn fields_for_address(visit: &Visit, form: &Fields) -> Result<Fields> {
    let Some(shown_task) = form.all(SHOWN_TASK_FIELD).next() else { return Ok(form.clone()) };
    let is_other_task = shown_task != form.text("open[task]");
    let mut fields = Vec::new();
    for (name, text) in form.pairs().filter(|(name, _)| !(is_other_task && name.starts_with("open[with"))) {
        let text =
            if name == WITH_FIELD && !text.trim().is_empty() { without_secrets(visit, text)? } else { text.into() };
        fields.push((name.to_owned(), text));
    }
    Ok(fields.into_iter().collect())
}

/// Gives a start the `with` that was typed, in place of the one without secrets that was previewed.
pub fn restore_secrets(start: &mut Start, form: &Fields) {
    if let Some(previewed) = start.parameters.get_mut("with").filter(|_| form.all(SHOWN_TASK_FIELD).next().is_some()) {
        *previewed = serde_json::from_str(form.exact(WITH_FIELD)).unwrap_or_default();
    }
}

fn without_secrets(visit: &Visit, json: &str) -> Result<String> {
    let mut values: JsonObject = serde_json::from_str(json)
        .map_err(|_| Failure::invalid(r#"The values must be a JSON object, such as {"name": "nginx"}"#))?;
    let had_secret = visit.services.previews.hide_secrets(&visit.actor, &mut values)?;
    Ok(if had_secret { serde_json::Value::from(values).to_string() } else { json.to_owned() })
}

fn offered(visit: &Visit) -> impl Iterator<Item = (&'static str, &'static str)> {
    TABS.into_iter().filter(|(name, _)| may_run(visit, name))
}
