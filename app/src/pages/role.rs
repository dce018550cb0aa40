//! `/roles/{name}`: who gets one role, what it gives them, and the forms that change either.

use std::collections::BTreeMap;

use leptos_router::components::Form;
use thenward_model::fleet::facts::shown;
use thenward_model::fleet::role::{BASE, GiftKind, Move, RoleChange, RoleSetting, RoleStatus};

use super::prelude::*;
use crate::failure::Result;

const SUBSCRIPTIONS: [(&str, &str); 4] = [
    ("", "as inherited, or else suggest"),
    ("off", "off: do nothing"),
    ("suggest", "suggest a converge"),
    ("on", "on: converge them"),
];

/// A role's fields as a form submits them, by name.
type Fields = BTreeMap<String, String>;

#[derive(Clone, Serialize, Deserialize)]
pub struct RoleView {
    may_edit: bool,
    status: RoleStatus,
    classes: String,
    parameters: String,
}

#[cfg(feature = "ssr")]
async fn status_of(name: &str) -> Result<RoleStatus> {
    let found = backend().roles().await?.into_iter().find(|role| role.name == name);
    Ok(found.unwrap_or_else(|| RoleStatus { name: name.to_owned(), ..RoleStatus::default() }))
}

#[server(prefix = "/actions", endpoint = "role")]
async fn read_role(name: String) -> Result<RoleView> {
    use serde_json::json;
    let backend = backend();
    let status = status_of(&name).await?;
    let thenward_model::fleet::role::Role { classes, parameters, .. } = status.definition.clone().unwrap_or_default();
    let yaml = |is_empty, value| if is_empty { String::new() } else { backend.write_yaml(&value) };
    let is_a_list = classes.values().all(|parameters| parameters.is_empty());
    let classes =
        yaml(classes.is_empty(), if is_a_list { json!(classes.keys().collect::<Vec<_>>()) } else { json!(classes) });
    let parameters = yaml(parameters.is_empty(), json!(parameters));
    Ok(RoleView { may_edit: backend.viewer().await?.may(Permission::Administer), status, classes, parameters })
}

/// Changes the given fields of a role and keeps the others. With `preview`, only reports the effect.
#[server(prefix = "/actions", endpoint = "save-role")]
async fn save_role(
    name: String,
    fields: Fields,
    #[server(default)] preview: bool,
    #[server(default)] force: bool,
) -> Result<RoleChange> {
    use serde_json::{Value, json};
    let backend = backend();
    let mut role = json!(status_of(&name).await?.definition.unwrap_or_default());
    for (field, text) in fields {
        role[&field] = match field.as_str() {
            "protected" => (text == "true").into(),
            _ if text.trim().is_empty() => Value::Null,
            "environments" => text.split([',', ' ']).filter(|word| !word.is_empty()).collect(),
            "classes" | "parameters" => backend
                .read_yaml(&text)
                .map_err(|why| crate::Failure::new(400, format!("In “{field}”: {}", why.message)))?,
            _ => text.trim().into(),
        };
    }
    let change = backend.put_roles(&backend.write_yaml(&json!({ &name: role })), preview, force).await?;
    if !preview {
        leptos_axum::redirect(&format!("/roles/{}", encoded(&name)));
    }
    Ok(change)
}

#[server(prefix = "/actions", endpoint = "delete-role")]
async fn delete_role(name: String, #[server(default)] force: bool) -> Result<()> {
    backend().delete_role(&name, force).await?;
    leptos_axum::redirect("/roles");
    Ok(())
}

#[component]
pub fn RolePage() -> impl IntoView {
    let name = path_part("name");
    let rule = query::<String>("match");
    let protected = query::<String>("protected");
    let trying = query::<String>("try");
    let saving = ServerAction::<SaveRole>::new();
    let deleting = ServerAction::<DeleteRole>::new();
    let tried = Memo::new(move |_| {
        trying.get().map(|_| {
            Fields::from(
                [("match", rule.get()), ("protected", protected.get())]
                    .map(|(field, text)| (field.to_owned(), text.unwrap_or_default())),
            )
        })
    });
    // The role does not update live, so that nothing typed is lost and the user saves what they reviewed.
    let data = Resource::new(move || (name.get(), saving.version().get()), |(name, _)| read_role(name));
    let trial = Resource::new(
        move || (name.get(), tried.get()),
        async |(name, tried)| {
            let Some(fields) = tried else { return Ok(None) };
            Ok(Some((fields.clone(), save_role(name, fields, true, false).await?)))
        },
    );
    let content = move |role: RoleView| {
        let delete = (role.may_edit && role.status.definition.is_some()).then(|| view! {
            <Confirm label="Delete" question="Its nodes lose what it gives at their next run, and those that had it by its rule lose the role.">
                <ActionForm action=deleting attr:class="stack">{hidden("name", name.get_untracked())} {force_box("Force it, even if nodes have it")} <button class="danger">"Delete the role"</button></ActionForm>
            </Confirm>
        });
        let who = (role.status.name != BASE).then(|| rule_form(&role, tried.get_untracked()));
        let status_card = status_card(&role.status);
        let gives = settings_card(&role.status);
        let form = role.may_edit.then(|| settings_form(role, saving));
        view! {
            <PageHead title=name within=("Roles", "/roles")><div class="actions">{delete}</div></PageHead>
            {refusal(saving.value())} {refusal(deleting.value())} {status_card} {who}
            <div class="columns role-parts"><div>{gives}</div><div>{form}</div></div>
        }
        .into_any()
    };
    let outcome = move |trial: Option<(Fields, RoleChange)>| {
        trial.map(|(fields, change)| moves(name.get_untracked(), fields, change, saving)).into_any()
    };
    view! { {show(data, content)} <div class="trial">{show(trial, outcome)}</div> }
}

fn status_card(RoleStatus { name, definition, states, sources, conflicts, .. }: &RoleStatus) -> AnyView {
    let states_view =
        states.iter().map(|(state, nodes)| view! { <span>{*nodes} " " {badge(*state)}</span> }).collect_view();
    let sources: Vec<_> = sources.iter().map(|(source, nodes)| format!("{nodes} by {source}")).collect();
    let about = definition
        .as_ref()
        .and_then(|role| role.description.clone())
        .or_else(|| (name == BASE).then(|| "It applies to every node, beneath its own role.".into()));
    let pairs = [
        (
            "Nodes",
            Some(
                view! { <a class="number" href=super::roles::members_link(name)>{states.values().sum::<u64>()}</a> }
                    .into_any(),
            ),
        ),
        ("Last runs", (!states.is_empty()).then(|| view! { <span class="names">{states_view}</span> }.into_any())),
        ("Given", (!sources.is_empty() && name != BASE).then(|| sources.join(", ").into_any())),
        ("About", about.map(IntoAny::into_any)),
    ];
    let conflicts = (*conflicts > 0).then(|| {
        warning(view! { {format!("Its rule shares {} with another role’s. They get neither, and their compiles fail. ", count(*conflicts, "node"))} <a href=nodes_link("role is null")>"Nodes with no role"</a> })
    });
    let summary = facts(pairs.into_iter().filter_map(|(label, value)| Some((label, value?))).collect());
    view! { {conflicts} <Card>{summary}</Card> }.into_any()
}

fn rule_form(role: &RoleView, tried: Option<Fields>) -> AnyView {
    let saved = role.status.definition.clone().unwrap_or_default();
    let (rule, is_protected) =
        tried.map_or((saved.rule, saved.protected), |mut tried| (tried.remove("match"), tried["protected"] == "true"));
    view! {
        <Card title="Who gets it">
            <Form action="" noscroll=true attr:class="choices">
                {hidden("try", 1)}
                <div class="search">
                    <input name="match" aria-label="Rule" value=rule placeholder=r#"name ~ "^web" and facts.os.family = "Debian""# autocomplete="off" spellcheck="false" />
                    <button>"Preview"</button>
                </div>
                <label class="check">
                    <input type="checkbox" name="protected" value="true" checked=is_protected />
                    <span>"Protected" <small class="cause">"Only a pin, a certificate, or a rule over names and trusted facts can give it."</small></span>
                </label>
            </Form>
        </Card>
    }
    .into_any()
}

/// Renders the nodes that a previewed rule would move, with a button that saves the rule.
fn moves(
    name: String,
    fields: Fields,
    RoleChange { moves, objections, warnings, .. }: RoleChange,
    saving: ServerAction<SaveRole>,
) -> AnyView {
    let row = |Move { node, from, to }| {
        let tone = (!to.conflict.is_empty()).then_some("badge bad");
        view! { <tr><td>{node_link(&node)}</td><td class="quiet">{from.to_string()}</td><td class="wide"><span class=tone>{to.to_string()}</span></td></tr> }.into_any()
    };
    let rest = (moves.total > moves.items.len() as u64)
        .then(|| view! { <footer class="pager">{format!("The first {} are shown.", moves.items.len())}</footer> });
    let list =
        (moves.total > 0).then(|| table(&["Node", "Now", "Would be"], moves.items.into_iter().map(row).collect()));
    let fields = fields
        .into_iter()
        .map(|(field, text)| view! { <input type="hidden" name=format!("fields[{field}]") value=text /> })
        .collect_view();
    let force = (!objections.is_empty()).then(|| force_box("Force it, though compiles will fail"));
    view! {
        <div class="stack">
            {objections.into_iter().chain(warnings).map(warning).collect_view()}
            <section class="card asking">
                <header>
                    <h2>{format!("This rule would move {}", count(moves.total, "node"))}</h2>
                    <ActionForm action=saving attr:class="actions">{hidden("name", name)} {fields} {force} <button class="primary">"Save this rule"</button></ActionForm>
                </header>
                {list} {rest}
            </section>
        </div>
    }
    .into_any()
}

/// Renders the environment, classes and parameters that a role gives its nodes.
fn settings_card(role: &RoleStatus) -> AnyView {
    let row = |RoleSetting { kind, name, value, from, overrides }: &RoleSetting| {
        let overrides = (!overrides.is_empty())
            .then(|| view! { <small class="cause">{format!("overrides {}", overrides.join(", "))}</small> });
        let what = match kind {
            GiftKind::Environment => shown(value),
            GiftKind::Class => name.clone(),
            GiftKind::Parameter => format!("{name} = {}", shown(value)),
        };
        view! { <tr><td class="quiet">{kind.to_string()}</td><td class="code wide">{what}</td><td>{role_link(Some(from.clone()))} {overrides}</td></tr> }.into_any()
    };
    let body = match role.gives.is_empty() {
        true => empty(
            "It gives nothing yet",
            "Puppet gets a role’s classes, parameters and environment through thenward enc.",
            None,
        ),
        false => table(&["Kind", "What", "From"], role.gives.iter().map(row).collect()),
    };
    view! { <Card title="What it gives">{body}</Card> }.into_any()
}

fn settings_form(RoleView { status, classes, parameters, .. }: RoleView, saving: ServerAction<SaveRole>) -> AnyView {
    let role = status.definition.unwrap_or_default();
    let line = |field: &str, label: &'static str, value: Option<String>, hint: &'static str| {
        view! { <label>{label} <input name=format!("fields[{field}]") value=value placeholder=hint autocomplete="off" /></label> }.into_any()
    };
    let yaml = |field: &str, label: &'static str, text: String, hint: &'static str| {
        let rows = text.lines().count().clamp(3, 16);
        view! { <label>{label} <textarea name=format!("fields[{field}]") class="code" rows=rows spellcheck="false" placeholder=hint>{escape_raw_text(text)}</textarea></label> }.into_any()
    };
    let chosen = role.subscriptions.map_or("", Into::into);
    let subscription = |(value, words): (&'static str, &'static str)| view! { <option value=value selected=value == chosen>{words}</option> };
    let fields = vec![
        hidden("name", &status.name),
        line("description", "Description", role.description, ""),
        (status.name != BASE).then(|| line("inherits", "Inherits from", role.inherits, "")).into_any(),
        line("environment", "Environment", role.environment, "production"),
        line(
            "environments",
            "Environments that a node may choose instead",
            Some(role.environments.join(", ")),
            "staging, testing",
        ),
        view! { <label>"When the exports that its nodes collect change" <select name="fields[subscriptions]">{SUBSCRIPTIONS.map(subscription)}</select></label> }.into_any(),
        line("expire_after", "Decommission a node that goes unheard for", role.expire_after, "as inherited; 7d, or never"),
        yaml("classes", "Classes, in YAML", classes, "- nginx\n- profile::shop"),
        yaml("parameters", "Parameters, in YAML", parameters, "tier: front"),
    ];
    view! { <Card title="Edit"><ActionForm action=saving attr:class="choices">{fields} <button class="primary">"Save"</button></ActionForm></Card> }.into_any()
}
