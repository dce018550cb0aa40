//! `/automation`: the triggers, and any pause or partition that holds them back. The submodules are the other tabs.

mod destinations;
mod subscriptions;

use thenward_model::automation::trigger::{Automation, TriggerState, TriggerStatus};

pub use self::destinations::DestinationsPage;
pub use self::subscriptions::{SubscriptionsPage, converge_link};
use super::prelude::*;
use crate::failure::Result;

const TABS: [(&str, &str); 3] = [
    ("/automation", "Triggers"),
    ("/automation/subscriptions", "Subscriptions"),
    ("/automation/destinations", "Destinations"),
];

#[server(prefix = "/actions", endpoint = "triggers")]
async fn read_triggers() -> Result<(Viewer, Vec<TriggerStatus>)> {
    let viewer = Viewer { automation: backend().automation().await?, ..backend().viewer().await? };
    Ok((viewer, backend().triggers().await?))
}

#[server(prefix = "/actions", endpoint = "pause-automation")]
async fn pause() -> Result<()> {
    backend().pause_automation().await.map(drop)
}

/// Resumes one trigger, or all automation if there is no `name`. `discard` drops the events that gathered meanwhile.
#[server(prefix = "/actions", endpoint = "resume-automation")]
async fn resume(name: Option<String>, discard: bool) -> Result<()> {
    match name {
        Some(name) => backend().resume_trigger(&name, discard).await,
        None => backend().resume_automation(discard).await.map(drop),
    }
}

#[server(prefix = "/actions", endpoint = "end-partition")]
async fn end_partition() -> Result<()> {
    backend().end_partition().await
}

#[component]
pub fn TriggersPage() -> impl IntoView {
    let pausing = ServerAction::<Pause>::new();
    let resuming = ServerAction::<Resume>::new();
    let ending = ServerAction::<EndPartition>::new();
    let content = move |(viewer, triggers): (Viewer, Vec<TriggerStatus>)| {
        let may_act = viewer.may(Permission::Operate);
        let Automation { paused, partition, held, .. } = viewer.automation;
        let switch = may_act.then(|| match paused {
            Some(_) if held.is_empty() => {
                resume_button(None, "The pause holds nothing back.".into(), Vec::new(), resuming)
            }
            Some(_) => resume_button(None, "If you act on what the pause has held:".into(), held, resuming),
            None => {
                view! { <ActionForm action=pausing><button>"Pause all automation"</button></ActionForm> }.into_any()
            }
        });
        let partition = partition.map(|partition| {
            let end = may_act.then(|| view! {
                <Confirm label="They are really gone" question="They will be announced as offline, and expiries and decommissionings will go ahead.">
                    <ActionForm action=ending><button class="danger">"End the partition"</button></ActionForm>
                </Confirm>
            });
            view! {
                <section class="card request asking" aria-label="Partition">
                    <div><b>{partition.reason}</b> " " <span class="quiet">{ago(partition.since)} ". This ends by itself when they are back. " <a href=nodes_link(r#"presence = "offline" or state = "silent""#)>"Who is missing"</a></span></div>
                    {end}
                </section>
            }
        });
        let list = match triggers.is_empty() {
            true => empty(
                "No triggers yet",
                "Add one in a workflow’s side panel, or to its file:",
                Some("triggers:\n  - event: node.joined\n    nodes: role = \"web\"".into()),
            ),
            false => table(
                &["Trigger", "State", "On", "Last", ">Action"],
                triggers.into_iter().map(|trigger| row(trigger, may_act.then_some(resuming))).collect(),
            ),
        };
        view! {
            <PageHead title="Automation"><div class="actions">{switch}</div></PageHead>
            {section_tabs("Automation", &TABS)} {partition} <Card>{list}</Card>
        }
        .into_any()
    };
    view! { {refusal(pausing.value())} {refusal(resuming.value())} {refusal(ending.value())} {show(load(|| (), |()| read_triggers()), content)} }
}

fn head() -> AnyView {
    view! { <PageHead title="Automation" /> {section_tabs("Automation", &TABS)} }.into_any()
}

/// Renders a Resume button that asks whether to act on what has been held back, or to forget it.
fn resume_button(name: Option<String>, question: String, held: Vec<String>, action: ServerAction<Resume>) -> AnyView {
    let label = if name.is_some() { "Resume" } else { "Resume automation" };
    let field = name.map(|name| hidden("name", name));
    let list = (!held.is_empty())
        .then(|| view! { <ul>{held.into_iter().map(|what| view! { <li>{what}</li> }).collect_view()}</ul> });
    view! {
        <Confirm label question>
            {list}
            <ActionForm action attr:class="actions">
                {field}
                <button name="discard" value="true">"Forget them"</button>
                <button name="discard" value="false" class="primary">"Act on them"</button>
            </ActionForm>
        </Confirm>
    }
    .into_any()
}

fn row(trigger: TriggerStatus, resuming: Option<ServerAction<Resume>>) -> AnyView {
    let TriggerStatus { name, workflow, condition, state, reason, pending, next_at, last_execution } = trigger;
    let path = workflow.map_or("/automation/subscriptions".into(), |workflow| format!("/workflows/{workflow}"));
    let waiting = (pending > 0).then(|| format!("{} gathered", count(pending, "event")));
    let notes: Vec<_> =
        reason.into_iter().chain(waiting).chain(next_at.map(|at| format!("Next at {}", exact(at)))).collect();
    let stopped = state == TriggerState::Stopped;
    let chain = stopped.then(
        || view! { " " <a href=link("/events", &[("type", "trigger.stopped"), ("search", &name)])>"See why"</a> },
    );
    let gathered = format!("{} gathered meanwhile.", count(pending, "event"));
    let resume =
        resuming.filter(|_| stopped).map(|action| resume_button(Some(name.clone()), gathered, Vec::new(), action));
    view! {
        <tr>
            <td><a class="name" href=path>{name}</a></td>
            <td>{badge(state)}</td>
            <td class="wide prose">{condition} <span class="cause">{notes.join(". ")} {chain}</span></td>
            <td>{or_dash(last_execution.map(execution_link))}</td>
            <td class="end">{resume}</td>
        </tr>
    }
    .into_any()
}
