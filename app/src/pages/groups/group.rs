//! `/groups/{name}`: a group's size and metrics, each scaling decision with its reason, and its definition.

use chrono::{DateTime, Utc};
use thenward_model::core::event::Event;
use thenward_model::machines::group::{Group, Sample};
use thenward_model::machines::machine::Machine;

use crate::failure::{Notice, Result};
use crate::pages::events::event_rows;
use crate::pages::prelude::*;

const SPANS: [(&str, &str); 4] = [("5", "5 minutes"), ("", "hour"), ("1440", "day"), ("10080", "week")];
const YAML_KEYS_HINT: &str = "role, provider, min, max; rules: metric, above, below, window, cooldown, step; schedule: cron, zone, wanted; drain, ready, dependants, within, approval";

#[derive(Clone, Serialize, Deserialize)]
pub struct GroupView {
    viewer: Viewer,
    source: String,
    /// The group's data, which is `None` until the group is first saved.
    known: Option<SavedGroup>,
}

/// A saved group, with its recent history and its machines.
#[derive(Clone, Serialize, Deserialize)]
struct SavedGroup {
    group: Group,
    history: Vec<Sample>,
    span: (DateTime<Utc>, DateTime<Utc>),
    decisions: Vec<Event>,
    machines: List<Machine>,
}

#[server(prefix = "/actions", endpoint = "group")]
async fn read_group(name: String, minutes: Option<u32>, cursor: Option<String>) -> Result<GroupView> {
    let backend = backend();
    let minutes = minutes.unwrap_or(60).clamp(1, 20_160);
    let viewer = backend.viewer().await?;
    let groups = backend.groups().await?;
    let Some(group) = groups.into_iter().find(|group| group.name == name) else {
        let provider = backend.providers()?.into_iter().next().map_or("east".into(), |provider| provider.name);
        let source = format!(
            "role: {name}\nprovider: {provider}\nmin: 1\nmax: 4\nrules:\n  - {{ metric: load, above: 0.8, below: 0.3, window: 5m }}\n"
        );
        return Ok(GroupView { viewer, source, known: None });
    };
    let definition = thenward_model::machines::group::GroupDefinition { wanted: None, ..group.definition.clone() };
    let kinds = Some("group.*".into());
    let detail = Some(format!("group={name}"));
    let known = SavedGroup {
        history: backend.group_history(&name, minutes).await?,
        span: (Utc::now() - chrono::TimeDelta::minutes(minutes.into()), Utc::now()),
        decisions: backend
            .events(
                &thenward_model::core::event::EventFilter { kinds, detail, ..Default::default() },
                Paging::first(12),
            )
            .await?
            .items,
        machines: backend
            .machines(Some(&definition.provider), Some(&definition.role), None, Paging::at(cursor))
            .await?,
        group,
    };
    Ok(GroupView { viewer, source: backend.write_yaml(&serde_json::json!(definition)), known: Some(known) })
}

/// Saves a group or, if `preview` is set, only reports what saving it would start.
#[server(prefix = "/actions", endpoint = "save-group")]
async fn save_group(name: String, source: String, wanted: Option<String>, preview: bool) -> Result<Notice> {
    let source = typed(wanted).into_iter().fold(source, |source, wanted| format!("{source}\nwanted: {wanted}\n"));
    if !preview {
        return backend().put_group(&name, &source).await.map(|_| Notice::with("Saved.", String::new()));
    }
    let line = |step: &thenward_model::executions::start::StepPreview| {
        let nodes: Vec<_> = step.waves.iter().flatten().map(|node| node.name.as_str()).collect();
        let note = step.warning.clone().unwrap_or_else(|| shorten(&nodes.join(", "), 300));
        format!("{}: {}{}{note}\n", step.name, step.work, if note.is_empty() { "" } else { " · " })
    };
    let steps = backend().preview_group(&name, &source).await?;
    Ok(Notice::with(
        if steps.is_empty() { "Saving this would start nothing." } else { "Saving this would start:" },
        steps.iter().map(line).collect(),
    ))
}

#[server(prefix = "/actions", endpoint = "delete-group")]
async fn delete_group(name: String) -> Result<()> {
    backend().delete_group(&name).await?;
    leptos_axum::redirect("/groups");
    Ok(())
}

#[component]
pub fn GroupPage() -> impl IntoView {
    crate::live::keep_refreshing();
    let name = path_part("name");
    let minutes = query::<u32>("minutes");
    let cursor = query::<String>("cursor");
    let saving = ServerAction::<SaveGroup>::new();
    let deleting = ServerAction::<DeleteGroup>::new();
    let content = move |GroupView { viewer, source, known }| {
        let name = name.get_untracked();
        let may_act = viewer.may(Permission::Operate);
        let deleted = hidden("name", &name);
        let saved = hidden("name", &name);
        let delete = (may_act && known.is_some()).then(|| view! {
            <Confirm label="Delete" question="Its machines stay, and are no longer scaled. A change that is under way is cancelled, but a node that it has already decommissioned is still destroyed."><ActionForm action=deleting>{deleted} <button class="danger">"Delete it"</button></ActionForm></Confirm>
        });
        let current = minutes.get_untracked().map(|minutes| minutes.to_string()).unwrap_or_default();
        let (status_view, activity) = known.map(|known| parts(known, &current)).unzip();
        view! {
            <PageHead title=name within=("Groups", "/groups")><div class="actions">{delete}</div></PageHead>
            {refusal(deleting.value())} {status_view}
            <div class="columns">
                <div>{activity}</div>
                <div>
                    <Card title="As YAML">
                        <ActionForm action=saving attr:class="choices">
                            {saved}
                            <textarea name="source" class="code" rows="14" spellcheck="false" aria-label="The group">{escape_raw_text(source)}</textarea>
                            <small class="cause">{YAML_KEYS_HINT}</small>
                            <div class="actions">
                                <input name="wanted" type="number" min="0" aria-label="Wanted" placeholder="Wanted" />
                                <button name="preview" value="true">"Preview"</button>
                                <button name="preview" value="false" class="primary" disabled=!may_act>"Save"</button>
                            </div>
                        </ActionForm>
                    </Card>
                    {reply(saving.value())}
                </div>
            </div>
        }
        .into_any()
    };
    show(
        load(
            move || (name.get(), minutes.get(), cursor.get()),
            |(name, minutes, cursor)| read_group(name, minutes, cursor),
        ),
        content,
    )
}

/// Returns the summary that goes above the columns, and the content of the first column.
fn parts(
    SavedGroup { group, history, span: (from, to), decisions, machines }: SavedGroup,
    minutes: &str,
) -> (AnyView, AnyView) {
    let definition = group.definition.clone();
    let chart = super::chart::chart(&group, &history, Axis { from, to });
    let summary = facts(vec![
        ("Size", format!("{} of {} wanted", group.size, definition.wanted.unwrap_or_default()).into_any()),
        ("Range", format!("{} to {}", definition.min, definition.max).into_any()),
        ("Role", role_link(Some(definition.role))),
        ("Provider", definition.provider.into_any()),
        ("Last change", or_dash(group.last_execution.map(execution_link))),
    ]);
    let spans = tabs("minutes", minutes, SPANS.map(|(value, label)| (value.to_owned(), label.to_owned())));
    let all = link("/events", &[("type", "group.*"), ("detail", &format!("group={}", group.name))]);
    let status_view = view! { <Card><p class="lead">{group.status}</p> {summary}</Card> {spans} <Card>{chart}</Card> };
    let activity = view! {
        <Card title="Decisions" more=("All of them", all)>{event_rows(decisions)}</Card>
        <Card title="Machines">{crate::pages::machines::list(machines, None)}</Card>
    };
    (status_view.into_any(), activity.into_any())
}
