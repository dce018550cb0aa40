//! `/machines/hosts`: the nodes that are reached by SSH, and the keys that they are pinned to.

use thenward_model::executions::ssh::HostStatus;
use thenward_model::fleet::node::Presence;

use super::head;
use crate::failure::Result;
use crate::pages::prelude::*;

#[server(prefix = "/actions", endpoint = "hosts")]
async fn read_hosts(cursor: Option<String>) -> Result<(Viewer, Vec<String>, List<HostStatus>)> {
    Ok((backend().viewer().await?, backend().logins()?, backend().hosts(Paging::at(cursor)).await?))
}

#[server(prefix = "/actions", endpoint = "save-host")]
async fn save_host(
    name: String,
    address: Option<String>,
    login: String,
    role: Option<String>,
    host_key: Option<String>,
) -> Result<()> {
    let address =
        typed(address).map(|text| text.parse()).transpose().map_err(|why: String| crate::Failure::new(400, why))?;
    let asked = thenward_model::executions::ssh::HostRequest {
        address,
        login: Some(login),
        role: typed(role),
        host_key: typed(host_key),
    };
    backend().put_host(&name, asked).await.map(drop)
}

/// Removes the host `name` or, with no `name`, forgets the host key pinned for `address`.
#[server(prefix = "/actions", endpoint = "forget-host")]
async fn forget(name: Option<String>, address: Option<String>) -> Result<()> {
    match name {
        Some(name) => backend().delete_host(&name).await,
        None => backend().forget_host_key(&address.unwrap_or_default()).await,
    }
}

#[component]
pub fn HostsPage() -> impl IntoView {
    crate::live::keep_refreshing();
    let cursor = query::<String>("cursor");
    let saving = ServerAction::<SaveHost>::new();
    let forgetting = ServerAction::<Forget>::new();
    let content = move |(viewer, logins, hosts): (Viewer, Vec<String>, List<HostStatus>)| {
        let is_admin = viewer.may(Permission::Administer);
        let has_logins = !logins.is_empty();
        let form = (is_admin && has_logins).then(|| view! {
            <Card title="A new host">
                <ActionForm action=saving attr:class="fields thirds">
                    <label>"Name" <input name="name" required placeholder="db1.example.com" autocomplete="off" /></label>
                    {field("Address", "address", "its name, on port 22")} {field("Role", "role", "by its facts, or a rule")}
                    {field("Host key", "host_key", "the first that it shows")}
                    <label>"Login" <select name="login">{logins.into_iter().map(|login| view! { <option>{login}</option> }).collect_view()}</select></label>
                    <button class="primary">"Add"</button>
                </ActionForm>
            </Card>
        });
        let example = (!has_logins)
            .then(|| "[ssh.default]\nuser = \"deploy\"\nkey_file = \"id_ed25519\"\nsudo = true".to_owned());
        let rows = hosts.items.iter().map(|host| row(host.clone(), is_admin.then_some(forgetting))).collect();
        let list = match hosts.total {
            0 => empty(
                "No SSH hosts yet",
                "They run every action with nothing installed. The config file says how to sign in, and an admin adds them here.",
                example,
            ),
            _ => (table(&["Host", "Presence", "Address", "Host key", ">Action"], rows), pager(&hosts)).into_any(),
        };
        view! { {form} <Card>{list}</Card> }.into_any()
    };
    view! { {head()} {refusal(saving.value())} {refusal(forgetting.value())} {show(load(move || cursor.get(), read_hosts), content)} }
}

fn row(
    HostStatus { host, presence, host_key, error }: HostStatus,
    forgetting: Option<ServerAction<Forget>>,
) -> AnyView {
    let name = hidden("name", &host.name);
    let address = hidden("address", &host.address);
    let is_refused = host_key.is_some() && error.as_ref().is_some_and(|why| why.contains("host key"));
    let buttons = forgetting.map(|action| {
        let forget = is_refused.then(|| view! {
            <Confirm label="Forget its key" question="Only if you know why it changed: whatever answers at that address next is trusted.">
                <ActionForm action>{address} <button class="danger">"Forget it"</button></ActionForm>
            </Confirm>
        });
        view! {
            <div class="actions">
                {forget}
                <Confirm label="Remove" question="It is no longer reached. Its node stays."><ActionForm action>{name} <button class="danger">"Remove it"</button></ActionForm></Confirm>
            </div>
        }
    });
    view! {
        <tr>
            <td>{if presence == Presence::Unknown { view! { <b>{host.name}</b> }.into_any() } else { node_link(&host.name) }}</td>
            <td>{badge(presence)}</td>
            <td class="code">{host.address.to_string()}</td>
            <td class="wide prose"><code>{host_key}</code> <span class="cause">{error}</span></td>
            <td class="end">{buttons}</td>
        </tr>
    }
    .into_any()
}
