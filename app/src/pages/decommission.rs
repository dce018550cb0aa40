//! `/nodes/{name}/decommission`: what removing a node would touch, and the button that does it.

use thenward_model::departure::Impact;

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
    let (name, action) = (path_part("name"), ServerAction::<Decommission>::new());
    let content = move |(viewer, Impact { node, certificates, exports, collectors, warnings }): (Viewer, Impact)| {
        let revoked = match certificates.len() {
            0 => "No certificate is revoked.".to_owned(),
            valid => {
                format!("Revokes {}, and disconnects its agent. That cannot be undone.", count(valid, "certificate"))
            }
        };
        let collected = (collectors.total > 0).then(|| view! { " These collect them:" {some_nodes(&collectors)} });
        let (back, field, may_act) = (node_path(&node), hidden("name", &node), viewer.may(Permission::Run));
        view! {
            <PageHead title=format!("Decommission {node}") within=("Nodes", "/nodes") />
            {refusal(action.value())}
            {warnings.into_iter().map(|text| warning(format!("{text}."))).collect_view()}
            <Card title="What this does">
                <ul class="rows">
                    <li><p>{revoked}</p></li>
                    <li><p>{format!("Withdraws {}.", count(exports, "export"))} {collected}</p></li>
                    <li><p>"Takes it out of every list and selector. Its page and its history stay."</p></li>
                </ul>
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
