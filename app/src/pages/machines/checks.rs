//! `/machines/checks`: the health checks, each node's health, and the state of healing.

use thenward_model::machines::health::{HealthCheck, NodeHealth};

use super::head;
use crate::failure::{Notice, Result};
use crate::pages::prelude::*;

#[cfg(feature = "ssr")]
const EXAMPLE: &str = "nodes: role = \"tomcat\"\ncheck: { http: \"http://localhost:8080/\" }\ninterval: 30s\nheal:\n  ladder: [{ restart: tomcat10 }, converge, reboot, replace]\n  budget: 5\n  period: 1h\n";

#[server(prefix = "/actions", endpoint = "checks")]
async fn read_checks(
    check: Option<String>,
    cursor: Option<String>,
) -> Result<(Viewer, Vec<HealthCheck>, String, List<NodeHealth>)> {
    let backend = backend();
    let checks = backend.health_checks().await?;
    let chosen = checks.iter().find(|it| Some(&it.name) == check.as_ref());
    let source = chosen.map_or(EXAMPLE.into(), |it| backend.write_yaml(&serde_json::json!(it.definition)));
    Ok((backend.viewer().await?, checks, source, backend.health(check.as_deref(), None, Paging::at(cursor)).await?))
}

#[server(prefix = "/actions", endpoint = "save-check")]
async fn save_check(name: String, source: String) -> Result<Notice> {
    backend().put_health_check(name.trim(), &source).await.map(|_| Notice::with("Saved.", String::new()))
}

/// Deletes a health check if `delete` is set, and otherwise resumes its healing.
#[server(prefix = "/actions", endpoint = "change-check")]
async fn change_check(name: String, delete: bool) -> Result<()> {
    if delete { backend().delete_health_check(&name).await } else { backend().resume_healing(&name).await.map(drop) }
}

#[component]
pub fn ChecksPage() -> impl IntoView {
    crate::live::keep_refreshing();
    let chosen = query::<String>("check");
    let cursor = query::<String>("cursor");
    let saving = ServerAction::<SaveCheck>::new();
    let changing = ServerAction::<ChangeCheck>::new();
    let content = move |(viewer, checks, source, health): (Viewer, Vec<HealthCheck>, String, List<NodeHealth>)| {
        let may_act = viewer.may(Permission::Operate);
        let chosen = chosen.get_untracked();
        let list = match checks.is_empty() {
            true => empty(
                "No health checks yet",
                "One keeps running after a deployment, and can restart, converge, reboot or replace what fails.",
                None,
            ),
            false => table(
                &["Check", "Nodes", "Healing", ">Action"],
                checks.into_iter().map(|check| row(check, may_act.then_some(changing))).collect(),
            ),
        };
        let nodes =
            (health.total > 0).then(|| view! { <Card>{health_table(health.items.clone())} {pager(&health)}</Card> });
        let title = chosen.as_ref().map_or("A new check".to_owned(), |name| format!("Edit {name}"));
        view! {
            <Card>{list}</Card>
            <div class="columns">
                <div>{nodes}</div>
                <div>
                    <Card title>
                        <ActionForm action=saving attr:class="choices">
                            <input name="name" value=chosen aria-label="Name" placeholder="Name" required autocomplete="off" />
                            <textarea name="source" class="code" rows="12" spellcheck="false" aria-label="The check">{escape_raw_text(source)}</textarea>
                            <div class="actions"><button class="primary" disabled=!may_act>"Save"</button></div>
                        </ActionForm>
                    </Card>
                    {reply(saving.value())}
                </div>
            </div>
        }
        .into_any()
    };
    view! { {head()} {refusal(changing.value())} {show(load(move || (chosen.get(), cursor.get()), |(check, cursor)| read_checks(check, cursor)), content)} }
}

pub fn health_table(health: Vec<NodeHealth>) -> AnyView {
    let row = |NodeHealth { check, node, state, since, message, is_given_up }| {
        view! {
            <tr>
                <td><a class="name" href=link(&node_path(&node), &[("tab", "health")])>{node.clone()}</a></td>
                <td>{badge(state)}</td>
                <td class="wide prose"><a href=check_path(&check)>{check.clone()}</a> <span class="cause">{message} {is_given_up.then_some(" Healing has nothing left to try.")}</span></td>
                <td>{ago(since)}</td>
            </tr>
        }
        .into_any()
    };
    table(&["Node", "Health", "Check", "Since"], health.into_iter().map(row).collect())
}

fn check_path(name: &str) -> String {
    link("/machines/checks", &[("check", name)])
}

fn row(
    HealthCheck { name, definition, states, is_stopped, last_execution }: HealthCheck,
    changing: Option<ServerAction<ChangeCheck>>,
) -> AnyView {
    let healing = definition.heal.map(|heal| {
        let healing_actions: Vec<_> = heal.ladder.iter().map(ToString::to_string).collect();
        let stopped = is_stopped.then(|| view! { <span class="tag bad">"stopped"</span> " " });
        let last = last_execution.map(|id| view! { ". Last: " {execution_link(id)} });
        view! { {stopped} {healing_actions.join(" → ")} <span class="cause">{format!("At most {} in {}", heal.budget, heal.period)} {last}</span> }
    });
    let resumed = hidden("name", &name);
    let deleted = hidden("name", &name);
    let buttons = changing.map(|action| view! {
        <div class="actions">
            {is_stopped.then(|| view! { <ActionForm action>{resumed} <button name="delete" value="false">"Resume healing"</button></ActionForm> })}
            <Confirm label="Delete" question="Its nodes are no longer checked or healed. Healing that is under way is cancelled."><ActionForm action>{deleted} <button name="delete" value="true" class="danger">"Delete it"</button></ActionForm></Confirm>
        </div>
    });
    let counts = states
        .into_iter()
        .map(|(state, nodes)| view! { <span>{mark(state)} {format!(" {nodes} {state}")}</span> })
        .collect_view();
    view! {
        <tr>
            <td><a class="name" href=check_path(&name)>{name.clone()}</a></td>
            <td><span class="names">{counts}</span> <code class="cause">{shorten(&definition.nodes, 80)}</code></td>
            <td class="wide prose">{or_dash(healing)}</td>
            <td class="end">{buttons}</td>
        </tr>
    }
    .into_any()
}
