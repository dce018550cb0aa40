//! `/nodes/{name}/decommission`: what removing a node would touch, and the button that does it.

use thenward_model::departure::{DecommissionWarning, Impact};

use super::prelude::*;
use crate::failure::Result;

#[server(prefix = "/actions", endpoint = "impact")]
async fn read_impact(name: String) -> Result<(Viewer, Impact)> {
    Ok((backend().viewer().await?, backend().decommission_impact(&name).await?))
}

#[server(prefix = "/actions", endpoint = "decommission-node")]
async fn decommission(name: String, reason: Option<String>) -> Result<()> {
    backend().decommission_node(&name, reason.as_deref()).await?;
    leptos_axum::redirect(&node_path(&name));
    Ok(())
}

#[component]
pub fn DecommissionPage() -> impl IntoView {
    let name = path_part("name");
    let action = ServerAction::<Decommission>::new();
    let content = move |(viewer, impact): (Viewer, Impact)| {
        let node = name.get_untracked();
        let back = node_path(&node);
        let field = hidden("name", &node);
        let may_act = viewer.may(Permission::Run);
        view! {
            <PageHead title=format!("Decommission {node}") within=("Nodes", "/nodes") />
            {refusal(action.value())}
            <Card title="What this does">
                {consequences(impact)}
                <ActionForm action attr:class="way search">
                    {field}
                    <input name="reason" aria-label="Reason" placeholder="A reason, for its tombstone" autocomplete="off" />
                    <a class="button" href=back>"Keep it"</a>
                    <button class="danger" disabled=!may_act>"Decommission"</button>
                </ActionForm>
            </Card>
        }
        .into_any()
    };
    show(Resource::new(move || name.get(), read_impact), content)
}

/// Lists what a decommissioning would revoke, withdraw and leave without nodes.
pub fn consequences(impact: Impact) -> AnyView {
    let Impact { nodes, certificates, exports, collectors, emptied_roles, emptied_workflows, warnings } = impact;
    let row = |is_warning: bool, words: String, names: AnyView| {
        view! { <li>{is_warning.then(|| view! { <span class="badge warning">"Note"</span> })} <p>{words} {names}</p></li> }
    };
    let revoked = match certificates.len() {
        0 => "No certificate is revoked.".to_owned(),
        valid => {
            format!("Revokes {}, and disconnects each holder. That cannot be undone.", count(valid, "certificate"))
        }
    };
    let withdrawn = format!("Withdraws {}.", count(exports, "export"));
    let collected = (collectors.total > 0).then(|| view! { " These collect them:" {some_nodes(&collectors)} });
    let hidden = format!("Takes {} out of every list and selector. Pages and history stay.", count(nodes, "node"));
    let emptied = [("role", emptied_roles), ("workflow", emptied_workflows)].map(|(kind, names)| {
        let link = |name: &String| view! { <a href=format!("/{kind}s/{}", encoded(name))>{name.clone()}</a> };
        let links = view! { <span class="names">{names.iter().map(link).collect_view()}</span> };
        (!names.is_empty())
            .then(|| row(true, format!("Leaves {} without nodes:", count(names.len(), kind)), links.into_any()))
    });
    let caveat = |it: DecommissionWarning| {
        row(true, format!("{}.", it.message), (nodes > 1).then(|| some_nodes(&it.nodes)).into_any())
    };
    view! {
        <ul class="rows">
            {row(false, revoked, ().into_any())}
            {row(false, withdrawn, collected.into_any())}
            {row(false, hidden, ().into_any())}
            {emptied}
            {warnings.into_iter().map(caveat).collect_view()}
        </ul>
    }
    .into_any()
}
