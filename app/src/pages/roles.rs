//! `/roles`: the list of roles, with what each gives, its nodes and their states.

use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::role::{BASE, GiftKind, RoleStatus};

use super::prelude::*;
use crate::failure::{Notice, Result};

const CLASSES_SHOWN: usize = 4;

#[server(prefix = "/actions", endpoint = "roles")]
async fn read_roles() -> Result<(Viewer, Vec<RoleStatus>)> {
    let mut roles = backend().roles().await?;
    for role in &mut roles {
        role.gives.retain(|gift| {
            gift.kind == GiftKind::Environment || (gift.kind == GiftKind::Class && gift.from == role.name)
        });
        role.definition
            .iter_mut()
            .for_each(|definition| (definition.classes, definition.parameters) = Default::default());
    }
    roles.sort_by_key(|role| role.name != BASE);
    Ok((backend().viewer().await?, roles))
}

/// Validates a new role's name and redirects to its page. Nothing is stored until the role's first save.
#[server(prefix = "/actions", endpoint = "name-role")]
async fn name_role(name: String) -> Result<()> {
    thenward_model::core::name::NameKind::Role
        .check(name.trim())
        .map_err(|error| crate::Failure::new(400, error.to_string()))?;
    leptos_axum::redirect(&format!("/roles/{}", name.trim()));
    Ok(())
}

#[server(prefix = "/actions", endpoint = "import-roles")]
async fn import_roles(yaml: String, preview: bool, #[server(default)] force: bool) -> Result<Notice> {
    let change = backend().put_roles(&yaml, preview, force).await?;
    let roles = count(change.roles.len(), "role");
    let nodes = count(change.moves.total, "node");
    let effect = format!(
        "{roles} changed, {nodes} moved, and {} with other classes or parameters.",
        count(change.reclassified, "node")
    );
    let remarks = change.objections.iter().map(|objection| format!(" {objection}."));
    let remarks: String = remarks.chain(change.warnings.iter().map(|warning| format!(" {warning}"))).collect();
    let notice = format!("{} {effect}{remarks}", if preview { "There would be" } else { "Imported:" });
    let line = |one: &thenward_model::fleet::role::Move| format!("{}: {} → {}\n", one.node, one.from, one.to);
    Ok(Notice::with(notice, change.moves.items.iter().map(line).collect()))
}

#[component]
pub fn RolesPage() -> impl IntoView {
    let naming = ServerAction::<NameRole>::new();
    let importing = ServerAction::<ImportRoles>::new();
    let content = move |(viewer, roles): (Viewer, Vec<RoleStatus>)| {
        let may_edit = viewer.may(Permission::Administer);
        let new = may_edit.then(|| {
            view! {
                <ActionForm action=naming attr:class="actions">
                    <input name="name" aria-label="Name of a new role" placeholder="web" required />
                    <button class="primary">"New role"</button>
                </ActionForm>
            }
        });
        let import = may_edit.then(|| view! {
            <details class="card">
                <summary>"Import YAML"</summary>
                <ActionForm action=importing attr:class="choices">
                    <label>"A map of names to roles. Roles that it does not name are kept."
                        <textarea name="yaml" class="code" rows="10" spellcheck="false" required placeholder="web:\n  match: name ~ '^web'\n  classes: [nginx]" />
                    </label>
                    {force_box("Force it, even if it puts nodes in conflict")}
                    <div class="actions"><button name="preview" value="true">"Preview"</button> <button name="preview" value="false" class="primary">"Import"</button></div>
                </ActionForm>
            </details>
        });
        let list = table(
            &["Role", "Rule", "Own classes", "Environment", "Last runs", ">Nodes"],
            roles.into_iter().map(row).collect(),
        );
        view! {
            <PageHead title="Roles"><div class="actions"><a class="button" href="/api/v1/roles.yaml" rel="external">"Export YAML"</a> {new}</div></PageHead>
            {refusal(naming.value())}
            <Card>{list}</Card>
            {import}
            {reply(importing.value())}
        }
        .into_any()
    };
    show(load(|| (), |()| read_roles()), content)
}

pub fn members_link(role: &str) -> String {
    if role == BASE { "/nodes".into() } else { nodes_link(&selector_for("role", Some(role))) }
}

fn row(RoleStatus { name, definition, gives, states, conflicts, .. }: RoleStatus) -> AnyView {
    let note = match &definition {
        _ if name == BASE => Some("applies to every node".to_owned()),
        None => Some("not defined".to_owned()),
        Some(role) => role.inherits.as_ref().map(|parent| format!("inherits {parent}")),
    };
    let definition = definition.unwrap_or_default();
    let classes: Vec<_> =
        gives.iter().filter(|gift| gift.kind == GiftKind::Class).map(|gift| gift.name.as_str()).collect();
    let environment = gives.iter().find(|gift| gift.kind == GiftKind::Environment).map(|gift| as_text(&gift.value));
    let more = (classes.len() > CLASSES_SHOWN).then(|| format!(" and {} more", classes.len() - CLASSES_SHOWN));
    view! {
        <tr>
            <td><a class="name" href=format!("/roles/{}", encoded(&name))>{name.clone()}</a> " " {definition.protected.then(|| view! { <span class="tag">"protected"</span> })} <small class="cause">{note}</small></td>
            <td class="value"><code>{or_dash(definition.rule.map(|rule| shorten(&rule, 120)))}</code> " " {(conflicts > 0).then(|| view! { <span class="badge bad">{count(conflicts, "conflict")}</span> })}</td>
            <td class="value code">{or_dash((!classes.is_empty()).then(|| classes[..classes.len().min(CLASSES_SHOWN)].join(", ")))} {more}</td>
            <td>{or_dash(environment)}</td>
            <td class="health">{share_bar(states.clone().into_iter().rev())}</td>
            <td class="end"><a class="number" href=members_link(&name)>{states.values().sum::<u64>()}</a></td>
        </tr>
    }
    .into_any()
}
