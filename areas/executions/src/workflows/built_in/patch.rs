//! Builds the actions of the built-in workflow `patch` from its parameters.

use thenward_core::{Error, Result};
use thenward_model::JsonObject;
use thenward_model::core::name::NameKind;
use thenward_model::core::text::shorten;
use thenward_model::executions::task::short_name;
use thenward_model::executions::workflow::{
    Action, ApprovalPrompt, Check, Patch, Reboot, RepeatedCheck, Step, TaskCall, Window, Work, Workflow, as_text,
    template,
};

/// `values` has a value for each of the workflow's parameters.
pub(super) fn apply(workflow: &mut Workflow, values: &JsonObject) -> Result<()> {
    let text = |name: &str| values.get(name).map(as_text).unwrap_or_default().trim().to_owned();
    let given = |name: &str| Some(text(name)).filter(|text| !text.is_empty());
    let patch = Patch {
        security: text("security") == "true",
        packages: given("packages").map(patterns).transpose()?.unwrap_or_default(),
        exclude: given("exclude").map(patterns).transpose()?.unwrap_or_default(),
        noop: false,
    };
    let reboot = match &*text("reboot") {
        "never" => None,
        "always" => Some(Reboot::Always),
        _ => Some(Reboot::IfNeeded),
    };
    let actions = [
        given("drain").map(task).transpose()?.map(Action::Task),
        Some(Action::Patch(patch)),
        reboot.map(Action::Reboot),
        given("check").map(check).transpose()?.map(Action::Ready),
        given("undrain").map(task).transpose()?.map(Action::Task),
    ];
    if let Some(Work::Nodes(rollout)) = workflow.steps.first_mut().map(|step| &mut step.work) {
        rollout.actions = actions.into_iter().flatten().collect();
        rollout.window = given("window").map(window).transpose()?;
    }
    if text("approval") == "true" {
        let message = "Patch these nodes?".into();
        let prompt = ApprovalPrompt { message, second_person: true, or_merged: false, timeout: None };
        workflow.steps[0].after = vec![0];
        workflow.steps.insert(0, Step { name: "approval".into(), work: Work::Approval(prompt), ..Step::default() });
    }
    Ok(())
}

/// Makes a noop of the workflow ask every node at once, since it changes none.
pub fn hasten_noop(workflow: &mut Workflow) {
    for step in &mut workflow.steps {
        if let Work::Nodes(rollout) = &mut step.work {
            rollout.batch.clear();
        }
    }
}

fn patterns(text: String) -> Result<Vec<String>> {
    let items = [text];
    match Patch::patterns(&items).map_err(Error::Invalid)? {
        none if none.is_empty() => Err(Error::Invalid(format!("“{}” names no package", shorten(&items[0], 40)))),
        patterns => Ok(patterns.into_iter().map(str::to_owned).collect()),
    }
}

fn task(name: String) -> Result<TaskCall> {
    NameKind::Task.check(&name)?;
    Ok(TaskCall { name: short_name(&name).to_owned(), ..TaskCall::default() })
}

fn check(text: String) -> Result<RepeatedCheck> {
    let is_url = ["http://", "https://"].iter().any(|scheme| text.starts_with(scheme));
    if is_url && (template::contains_template(&text) || text.contains(char::is_whitespace)) {
        return Err(Error::Invalid("The URL of “check” must not contain a space or a template".into()));
    }
    let check = if is_url { Check::Http { url: text, status: None, body: None } } else { Check::Task(task(text)?) };
    Ok(RepeatedCheck { check, interval: None, passes: 1, within: None })
}

fn window(text: String) -> Result<Window> {
    let advice = "Write it as in sat 22:00-04:00 Europe/Berlin";
    Window::parse(&text).ok_or_else(|| Error::Invalid(format!("“{}” is not a window. {advice}", shorten(&text, 60))))
}
