//! `/groups`: the scaling groups, each with its wanted and actual size.

mod chart;
mod group;

use leptos_router::components::Form;
use thenward_model::machines::group::Group;

pub use self::group::GroupPage;
use super::prelude::*;
use crate::failure::Result;

/// Lists the groups. If `new` holds a name, also redirects to that group's page.
#[server(prefix = "/actions", endpoint = "groups")]
async fn read_groups(new: Option<String>) -> Result<(Viewer, Vec<Group>)> {
    typed(new).inspect(|name| leptos_axum::redirect(&format!("/groups/{}", encoded(name))));
    Ok((backend().viewer().await?, backend().groups().await?))
}

#[component]
pub fn GroupsPage() -> impl IntoView {
    crate::live::keep_refreshing();
    let new = query::<String>("new");
    let content = |(viewer, groups): (Viewer, Vec<Group>)| {
        let form = viewer.may(Permission::Operate).then(|| view! {
            <Form action="" attr:class="actions"><input name="new" aria-label="Name of a new group" placeholder="web" required autocomplete="off" /> <button class="primary">"New group"</button></Form>
        });
        let list = match groups.is_empty() {
            true => empty(
                "No groups yet",
                "A group keeps a number of machines of one role from one provider, and scales it by a metric or a schedule.",
                None,
            ),
            false => table(
                &["Group", "Role", "Provider", ">Size", ">Wanted", ">Range", "Now"],
                groups.into_iter().map(row).collect(),
            ),
        };
        view! { <PageHead title="Groups">{form}</PageHead> <Card>{list}</Card> }.into_any()
    };
    show(load(move || new.get(), read_groups), content)
}

fn row(Group { name, definition, size, status, .. }: Group) -> AnyView {
    view! {
        <tr>
            <td><a class="name" href=format!("/groups/{name}")>{name.clone()}</a></td>
            <td>{role_link(Some(definition.role))}</td>
            <td>{definition.provider}</td>
            <td class="end number">{size}</td>
            <td class="end number">{definition.wanted}</td>
            <td class="end number quiet">{format!("{}–{}", definition.min, definition.max)}</td>
            <td class="wide prose">{status}</td>
        </tr>
    }
    .into_any()
}
