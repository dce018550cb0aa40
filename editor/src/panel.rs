//! The side panel: every field of the selected step.

use leptos::prelude::*;
use thenward_model::core::text::count;
use thenward_model::executions::task::{Task, TaskParameter};
use thenward_model::executions::workflow::{Edit, Work, as_text};
use thenward_ui::icon;

use super::fields::{Shape, adder, flag, icon_button, pair, section, suggested, text, triple, word};
use super::lens::Lens;
use super::selector::selector;
use super::{Editor, actions, canvas, parameters};
use crate::parts::datalist;

const WHENS: [(&str, &str); 3] = [
    ("success", "if earlier steps succeed"),
    ("failure", "if any earlier step fails"),
    ("always", "always, even if cancelled"),
];
const METHODS: [(&str, &str); 5] =
    [("post", "POST"), ("put", "PUT"), ("patch", "PATCH"), ("delete", "DELETE"), ("get", "GET")];
const OVERDUE: [(&str, &str); 2] = [("keep", "keep it"), ("destroy", "destroy it")];
const AT_DEADLINES: [(&str, &str); 2] = [("fail", "fail"), ("continue", "go on")];

/// The thing that the panel is editing: the workflow, an arrow, several steps, or one step of some kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Workflow,
    Arrow,
    Several(usize),
    Nodes,
    Approval,
    Wait,
    Call,
    Http,
    Decommission,
    Provision,
    Destroy,
}

pub fn panel(editor: Editor) -> AnyView {
    // The name keeps its last value while the panel is switching to another subject.
    let name = Memo::new(move |last| editor.selection.read().first().or(last).cloned().unwrap_or_default());
    let subject =
        Memo::new(move |_| match (editor.selection.read().len(), editor.step(&name.read()).map(|step| step.work)) {
            (0, _) if editor.arrow.read().is_some() => Subject::Arrow,
            (0, _) => Subject::Workflow,
            (1, Some(Work::Approval(_))) => Subject::Approval,
            (1, Some(Work::Wait(_))) => Subject::Wait,
            (1, Some(Work::Workflow(_))) => Subject::Call,
            (1, Some(Work::Http(_))) => Subject::Http,
            (1, Some(Work::Decommission(_))) => Subject::Decommission,
            (1, Some(Work::Provision(_))) => Subject::Provision,
            (1, Some(Work::Destroy(_))) => Subject::Destroy,
            (1, _) => Subject::Nodes,
            (several, _) => Subject::Several(several),
        });
    let content = move |subject| match subject {
        Subject::Workflow => parameters::workflow_panel(editor),
        Subject::Arrow => deletable(editor, move || {
            editor.arrow.get().map(|(earlier, later)| format!("“{later}” after “{earlier}”")).unwrap_or_default()
        }),
        Subject::Several(steps) => deletable(editor, move || count(steps, "step")),
        kind => step_panel(editor, name, kind),
    };
    let back_to_graph = move |event: web_sys::KeyboardEvent| {
        if event.key() == "Escape" {
            canvas::focus(&format!("step-{}", name.read_untracked()));
        }
    };
    let catalog = editor.catalog.read_value();
    let other_steps = move || editor.places.read().keys().filter(|other| **other != *name.read()).cloned().collect();
    view! {
        <aside class="panel" aria-label="Details" on:keydown=back_to_graph>
            // The content is keyed, so that one subject's inputs are never reused for another's.
            <fieldset disabled=!editor.may_edit>
                <For each=move || [subject.get()] key=|subject| *subject children=content />
            </fieldset>
            {datalist("tasks", catalog.tasks.iter().map(|known| known.task.name.clone()).collect())}
            {datalist("workflows", catalog.workflows.clone())}
            {datalist("providers", catalog.providers.clone())}
            {datalist("destinations", catalog.destinations.clone())}
            {move || datalist("steps", other_steps())}
        </aside>
    }
    .into_any()
}

fn deletable(editor: Editor, title: impl Fn() -> String + Send + Sync + 'static) -> AnyView {
    view! { <header><h2>{title}</h2> <button on:click=move |_| editor.delete_selection()>"Delete"</button></header> }
        .into_any()
}

fn step_panel(editor: Editor, name: Memo<String>, kind: Subject) -> AnyView {
    let field = move |key: &'static str| Lens::at(editor, move || vec!["steps".into(), name.get(), key.into()]);
    let problems = move || {
        let checked = editor.checked.read();
        let own = checked.problems.iter().filter(|problem| problem.step.as_ref() == Some(&name.read()));
        let doubts = checked.warnings.iter().filter(|problem| problem.step.as_ref() == Some(&name.read()));
        let notices = own.map(|problem| ("notice bad", problem)).chain(doubts.map(|doubt| ("notice warning", doubt)));
        notices.map(|(class, problem)| view! { <p class=class>{problem.to_string()}</p> }).collect_view()
    };
    // The key that identifies the kind of step cannot be emptied.
    let required_field = |key| field(key).mapped(Clone::clone, |new, old| if new.is_null() { old } else { new });
    let own = match kind {
        Subject::Http => group((
            pair(
                suggested("Destination", required_field("http"), Shape::Text, "", Some("destinations")),
                word("Method", field("method"), &METHODS),
            ),
            text("Path", field("path"), Shape::Text, "the destination’s own"),
            text("Body", field("body"), Shape::Any, r#"{"text": "Done"}"#),
            text("Retries", field("retries"), Shape::Any, "0"),
        )),
        Subject::Decommission => {
            group((selector(required_field("decommission")), text("At most", field("at_most"), Shape::Any, "10")))
        }
        Subject::Destroy => {
            group((selector(required_field("destroy")), text("At most", field("at_most"), Shape::Any, "10")))
        }
        Subject::Provision => group((
            suggested("Provider", required_field("provision"), Shape::Text, "", Some("providers")),
            pair(
                text("Role", required_field("role"), Shape::Text, ""),
                text("Environment", field("environment"), Shape::Text, "its role’s"),
            ),
            pair(
                text("New machines", field("count"), Shape::Any, "1"),
                text("Or in total", field("total"), Shape::Any, ""),
            ),
            text("Names start with", field("prefix"), Shape::Text, "the role"),
            pair(
                text("Enrol within", field("within"), Shape::Text, "15m"),
                word("If it does not enrol", field("overdue"), &OVERDUE),
            ),
        )),
        Subject::Approval => {
            let question = required_field("approval");
            group((
                text("Question", question, Shape::Text, ""),
                flag("Needs a second person", field("second_person")),
                flag("Approve when the pinned environment is merged", field("or_merged")),
                text("Timeout", field("timeout"), Shape::Text, "never"),
            ))
        }
        Subject::Wait => group(text("Wait", required_field("wait"), Shape::Text, "5m")),
        Subject::Call => group((
            suggested("Workflow", field("workflow"), Shape::Text, "", Some("workflows")),
            actions::arguments(field("with"), declared_by_call(editor, name)),
        )),
        _ => rollout(editor, field),
    };
    let order = (after(editor, name, field("after").list()), word("Runs", field("when"), &WHENS));
    view! {
        <header>
            {name_field(editor, name)}
            <button class="plain" on:click=move |_| editor.delete_selection()>"Delete"</button>
        </header>
        <div class="group faults">{problems}</div>
        {own}
        {section("Order", true, &[], order)}
    }
    .into_any()
}

/// Renders the input that renames a step. After a refusal, it shows the step's name again.
fn name_field(editor: Editor, name: Memo<String>) -> AnyView {
    let input = NodeRef::<leptos::html::Input>::new();
    Effect::new(move || {
        editor.refusals.track();
        if let Some(input) = input.get_untracked() {
            input.set_value(&name.read_untracked());
        }
    });
    let rename = move |to: &str| editor.edit(Edit::Rename { step: name.get_untracked(), to: to.to_owned() });
    view! {
        <input
            id="step_name"
            aria-label="Step name"
            autocomplete="off"
            spellcheck="false"
            node_ref=input
            prop:value=name
            on:change:target=move |event| rename(event.target().value().trim())
        />
    }
    .into_any()
}

fn group(content: impl IntoAny) -> AnyView {
    view! { <div class="group">{content.into_any()}</div> }.into_any()
}

/// Renders the fields of a step that runs actions on nodes.
fn rollout(editor: Editor, field: impl Fn(&'static str) -> Lens) -> AnyView {
    let batch = field("batch");
    let soak = field("soak");
    let touched_by = field("touched_by");
    let failed_in = field("failed_in");
    let per = field("per");
    let order = field("order");
    let min_healthy = field("min_healthy");
    let window = field("window");
    let tolerate = field("tolerate");
    let retries = field("retries");
    let backoff = field("backoff");
    let timeout = field("timeout");
    let start_within = field("start_within");
    let allow_empty = field("allow_empty");
    let trust_claims = field("trust_claims");
    let quorum = field("quorum");
    let deadline = field("deadline");
    let at_deadline = field("at_deadline");
    let stop = field("stop");
    let rolling = (
        pair(text("Batch", batch, Shape::List, "all; or 1, 10%"), text("Per", per, Shape::Text, "facts.rack")),
        pair(text("Order by", order, Shape::Text, "name"), text("Keep healthy", min_healthy, Shape::Any, "2, or 50%")),
        text("Window", window, Shape::Text, "sat 22:00-04:00 Europe/Berlin"),
        text("Soak after each wave", soak, Shape::Text, "10m"),
    );
    let earlier = pair(
        text("Touched by", touched_by, Shape::Text, "an earlier step"),
        text("Failed in", failed_in, Shape::Text, "an earlier step"),
    );
    let failure = (
        triple([
            text("Tolerate", tolerate, Shape::Any, "0"),
            text("Retries", retries, Shape::Any, "0"),
            text("Backoff", backoff, Shape::Text, "10s"),
        ]),
        pair(text("Timeout", timeout, Shape::Text, "30m"), text("Offline for", start_within, Shape::Text, "1m")),
        flag("Succeed if no node matches", allow_empty),
    );
    let stragglers = triple([
        text("Quorum", quorum, Shape::Any, "all"),
        text("Deadline", deadline, Shape::Text, "none"),
        word("Then", at_deadline, &AT_DEADLINES),
    ]);
    (
        group(selector(field("nodes"))),
        section("Do", true, &[], actions::sequence(editor, field("do"), "Add an action")),
        section("Ready when", true, &[], actions::check(editor, field("ready"), "Readiness check")),
        section("Rolling", false, &[batch, per, order, min_healthy, window, soak], rolling),
        section("Only nodes from an earlier step", false, &[touched_by, failed_in], earlier),
        section(
            "Failures and timeouts",
            false,
            &[tolerate, retries, backoff, timeout, start_within, allow_empty],
            failure,
        ),
        section("Stragglers", false, &[quorum, deadline, at_deadline], stragglers),
        section(
            "Secrets",
            false,
            &[trust_claims],
            flag("Also send to nodes selected by untrusted facts", trust_claims),
        ),
        section("Stop, when run in reverse", false, &[stop], actions::sequence(editor, stop, "Add a stop action")),
    )
        .into_any()
}

/// Renders the steps that this step comes after, with controls that add and remove them.
fn after(editor: Editor, name: Memo<String>, list: Lens) -> AnyView {
    let chip = move |earlier: String| {
        let label = format!("Not after {earlier}");
        let shown = earlier.clone();
        let remove = move || editor.edit(Edit::Disconnect { earlier: earlier.clone(), later: name.get_untracked() });
        view! { <span>{shown} {icon_button(icon::CROSS, label, remove)}</span> }
    };
    let names = move || list.value.read().as_array().into_iter().flatten().map(as_text).collect::<Vec<_>>();
    let connect = move |earlier| editor.edit(Edit::Connect { earlier, later: name.get_untracked() });
    view! {
        <p class="chips">{move || names().into_iter().map(chip).collect_view()}</p>
        {adder("Comes after", Some("steps"), list, connect)}
    }
    .into_any()
}

/// Tracks the parameters of the workflow that a step calls, converted to a task's parameters.
fn declared_by_call(editor: Editor, name: Memo<String>) -> Memo<Task> {
    Memo::new(move |_| {
        let Some(Work::Workflow(call)) = editor.step(&name.read()).map(|step| step.work) else {
            return Task::default();
        };
        let describe = |parameter: thenward_model::executions::workflow::Parameter| {
            (
                parameter.name,
                TaskParameter {
                    kind: Some(parameter.kind.to_string()),
                    description: parameter.description,
                    default: parameter.default,
                    sensitive: false,
                },
            )
        };
        Task { parameters: call.workflow.parameters.into_iter().map(describe).collect(), ..Task::default() }
    })
}
