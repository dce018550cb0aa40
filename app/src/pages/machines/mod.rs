//! `/machines`: the providers, and the machines provisioned from them. The submodules are the other tabs.

mod checks;
mod hosts;

use thenward_model::machines::machine::{Machine, Phase, ProviderStatus};

pub use self::checks::{ChecksPage, health_table};
pub use self::hosts::HostsPage;
use super::prelude::*;
use crate::failure::Result;

const TABS: [(&str, &str); 3] =
    [("/machines", "Provisioned"), ("/machines/hosts", "SSH hosts"), ("/machines/checks", "Health checks")];
const EXAMPLE: &str =
    "[providers.east]\nkind = \"ec2\"\nregion = \"us-east-1\"\nimage = \"ami-12c6146b\"\ninstance_type = \"t3.small\"";

#[server(prefix = "/actions", endpoint = "machines")]
async fn read_machines(
    state: Option<Phase>,
    cursor: Option<String>,
) -> Result<(Viewer, Vec<ProviderStatus>, List<Machine>)> {
    Ok((
        backend().viewer().await?,
        backend().providers()?,
        backend().machines(None, None, state, Paging::at(cursor)).await?,
    ))
}

#[server(prefix = "/actions", endpoint = "destroy-machine")]
pub async fn destroy(name: String) -> Result<()> {
    backend().destroy_machine(&name).await.map(drop)
}

#[component]
pub fn MachinesPage() -> impl IntoView {
    crate::live::keep_refreshing();
    let state = query::<Phase>("state");
    let cursor = query::<String>("cursor");
    let destroying = ServerAction::<Destroy>::new();
    let content = move |(viewer, providers, machines): (Viewer, Vec<ProviderStatus>, List<Machine>)| {
        if providers.is_empty() && machines.total == 0 && state.get_untracked().is_none() {
            return view! { <Card>{empty("No providers yet", "Add EC2, CloudStack, OpenStack, your own hosts or a program to the config file:", Some(EXAMPLE.into()))}</Card> }.into_any();
        }
        let states = state_tabs(state.get_untracked(), &[Phase::Ready, Phase::Stranded, Phase::Gone]);
        let destroying = viewer.may(Permission::Operate).then_some(destroying);
        view! {
            <Card>{table(&["Provider", "Kind", "Last listed"], providers.into_iter().map(provider).collect())}</Card>
            {states} <Card>{list(machines, destroying)}</Card>
        }
        .into_any()
    };
    view! { {head()} {refusal(destroying.value())} {show(load(move || (state.get(), cursor.get()), |(state, cursor)| read_machines(state, cursor)), content)} }
}

pub fn list(machines: List<Machine>, destroying: Option<ServerAction<Destroy>>) -> AnyView {
    if machines.total == 0 {
        return empty(
            "No such machines",
            "A group makes them, and so does a step:",
            Some("web: { provision: east, role: web, count: 2 }".into()),
        );
    }
    let row = |Machine { name, provider, state, instance, address, error, execution, created_at, .. }| {
        let field = hidden("name", &name);
        let destroy = destroying.filter(|_| state < Phase::Destroying).map(|action| view! {
            <Confirm label="Destroy" question="Its node is decommissioned and its disks go, with no draining. A group would make another.">
                <ActionForm action>{field} <button class="danger">"Destroy it"</button></ActionForm>
            </Confirm>
        });
        let place: Vec<_> = [provider].into_iter().chain(instance).chain(address).collect();
        view! {
            <tr>
                <td>{if state == Phase::Ready { node_link(&name) } else { view! { <b>{name}</b> }.into_any() }}</td>
                <td>{badge(state)}</td>
                <td class="wide prose">{place.join(" · ")} <span class="cause">{error}</span></td>
                <td>{ago(created_at)} " " {execution_link(execution)}</td>
                <td class="end">{destroy}</td>
            </tr>
        }
        .into_any()
    };
    (
        table(
            &["Machine", "State", "Where", "Asked for", ">Action"],
            machines.items.iter().cloned().map(row).collect(),
        ),
        pager(&machines),
    )
        .into_any()
}

fn head() -> AnyView {
    view! { <PageHead title="Machines" /> {section_tabs("Machines", &TABS)} }.into_any()
}

fn provider(ProviderStatus { name, kind, read_at, error }: ProviderStatus) -> AnyView {
    let error = error.map(|why| view! { " " <span class="tag bad">"failing"</span> <span class="cause">{why}</span> });
    view! { <tr><td><b>{name}</b></td><td>{kind}</td><td class="wide prose">{or_dash(read_at.map(ago))} {error}</td></tr> }.into_any()
}
