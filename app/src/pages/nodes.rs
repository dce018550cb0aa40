//! `/nodes`: the nodes that match a selector, with chosen facts as columns.

use std::collections::BTreeMap;

use leptos_router::components::Form;
use thenward_model::fleet::facts::shown;
use thenward_model::fleet::inventory::{ListedNode, SavedView, View};
use thenward_model::fleet::node::Presence;

use super::prelude::*;
use crate::failure::Result;

/// The built-in workflows, which can be run without being saved, as name and label.
const BUILT_IN: [(&str, &str); 5] = [
    ("converge", "Converge"),
    ("disable", "Disable Puppet"),
    ("enable", "Enable Puppet"),
    ("renew", "Renew certificates"),
    ("decommission", "Decommission"),
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Listing {
    viewer: Viewer,
    view: View,
    nodes: List<ListedNode>,
    views: Vec<SavedView>,
    workflows: Vec<String>,
}

#[server(prefix = "/actions", endpoint = "nodes", input = leptos::server_fn::codec::Json)]
async fn read_nodes(view: View, added: Option<String>, cursor: Option<String>) -> Result<Listing> {
    let backend = backend();
    let mut view = view;
    if let Some(added) = added.filter(|added| !view.column_paths().contains(&added.trim())) {
        view.columns = Some([view.column_paths(), vec![added.trim()]].concat().join(","));
    }
    let nodes = backend.nodes(&view, Paging::at(cursor)).await?;
    let workflows =
        backend.workflows(Paging::first(200)).await?.items.into_iter().map(|workflow| workflow.name).collect();
    Ok(Listing { viewer: backend.viewer().await?, view, nodes, views: backend.views().await?, workflows })
}

#[server(prefix = "/actions", endpoint = "save-view")]
async fn save_view(
    name: String,
    q: Option<String>,
    columns: Option<String>,
    sort: Option<String>,
    #[server(default)] delete: bool,
) -> Result<()> {
    backend().save_view(name.trim(), (!delete).then_some(&View { q, columns, sort })).await
}

/// Redirects to a workflow's preview for the ticked nodes, or for the selector if none is ticked. This starts nothing.
#[server(prefix = "/actions", endpoint = "act-on-nodes")]
async fn act_on_nodes(
    workflow: String,
    q: Option<String>,
    #[server(default)] ticked: BTreeMap<u32, String>,
) -> Result<()> {
    let only = if ticked.is_empty() { q.unwrap_or_default() } else { selector_of(ticked.values()) };
    leptos_axum::redirect(&link(&format!("/workflows/{}/run", encoded(&workflow)), &[("only", &only)]));
    Ok(())
}

#[component]
pub fn NodesPage() -> impl IntoView {
    let q = query::<String>("q");
    let columns = query::<String>("columns");
    let sort = query::<String>("sort");
    let added = query::<String>("add");
    let cursor = query::<String>("cursor");
    let key = move || (View { q: q.get(), columns: columns.get(), sort: sort.get() }, added.get(), cursor.get());
    let data = load(key, |(view, added, cursor)| read_nodes(view, added, cursor));
    let saving = ServerAction::<SaveView>::new();
    let acting = ServerAction::<ActOnNodes>::new();
    let content = move |listing: Listing| view! { {toolbar(&listing, saving)} {list(listing, acting)} }.into_any();
    view! { <PageHead title="Nodes" /> <SelectorBox /> {refusal(saving.value())} {refusal(acting.value())} {show(data, content)} }
}

fn address(path: &str, View { q, columns, sort }: &View) -> String {
    link(
        path,
        &[("q", q), ("columns", columns), ("sort", sort)]
            .map(|(name, value)| (name, value.as_deref().unwrap_or_default())),
    )
}

fn toolbar(Listing { viewer, view, views, .. }: &Listing, saving: ServerAction<SaveView>) -> AnyView {
    let chip = |saved: &SavedView| view! { <a href=address("/nodes", &saved.view) aria-current=(saved.view == *view).then_some("true")>{saved.name.clone()}</a> };
    let (paths, ask) = completions("fact-paths", |text| text.trim_start_matches("facts.").trim_end_matches(" = "));
    let fields = || hidden_fields(&[("q", &view.q), ("columns", &view.columns), ("sort", &view.sort)]);
    let for_adding = fields();
    let for_saving = fields();
    let keeping = match views.iter().find(|saved| saved.view == *view).map(|saved| saved.name.clone()) {
        Some(name) => view! { <ActionForm action=saving>{hidden("name", name)} <button name="delete" value="true">"Delete this view"</button></ActionForm> }.into_any(),
        None => view! {
            <Confirm label="Save view" question="Keeps this selector, these columns and this order, for everyone.">
                <ActionForm action=saving attr:class="actions">{for_saving} <input name="name" aria-label="Name of the view" placeholder="Name" required /> <button class="primary">"Save"</button></ActionForm>
            </Confirm>
        }
        .into_any(),
    };
    view! {
        <div class="toolbar">
            <div class="chips">{views.iter().map(chip).collect_view()}</div>
            <Form action="" attr:class="actions">
                {for_adding}
                <input name="add" list="fact-paths" aria-label="A fact to show as a column" placeholder="os.family" autocomplete="off" required
                    on:focus=move |_| ask("facts.".into())
                    on:input=move |event| ask(format!("facts.{}", event_target_value(&event))) />
                {paths}
                <button>"Add column"</button>
            </Form>
            {viewer.may(Permission::Operate).then_some(keeping)}
            <a class="button" href=address("/api/v1/nodes.csv", view) rel="external">"CSV"</a>
        </div>
    }
    .into_any()
}

fn list(Listing { viewer, view, nodes, workflows, .. }: Listing, acting: ServerAction<ActOnNodes>) -> AnyView {
    if nodes.total == 0 {
        let hint = "A selector knows name, role, environment, state, presence, tool, code_version and facts.PATH.";
        let advice =
            if view.q.is_some() { empty("No node matches", hint, None) } else { no_nodes_yet(&viewer.fleet_url) };
        return view! { <Card title="0 nodes">{advice}</Card> }.into_any();
    }
    let may_act = viewer.may(Permission::Run);
    let paths = view.column_paths();
    let own =
        [("Node", "name"), ("State", "state"), ("Role", "role"), ("Environment", "environment"), ("Agent", "presence")];
    let fact_heading = |path: &&str| {
        let others = paths.iter().filter(|other| *other != path).copied().collect::<Vec<_>>().join(",");
        let without = address("/nodes", &View { columns: Some(others), ..view.clone() });
        let remove = view! { <a class="remove" href=without aria-label=format!("Remove the column {path}")>{icon::CROSS.view()}</a> };
        heading(&view, path, &format!("facts.{path}"), Some(remove.into_any()))
    };
    let headings = view! {
        <tr>
            {may_act.then(|| view! { <td class="tick" /> })}
            {own.map(|(label, field)| heading(&view, label, field, None))}
            {paths.iter().map(fact_heading).collect_view()}
            {heading(&view, "Last run", "last_run", None)}
        </tr>
    };
    let rows: Vec<_> =
        nodes.items.iter().enumerate().map(|(position, node)| row(node, &paths, may_act.then_some(position))).collect();
    let choices = workflows
        .into_iter()
        .filter(|name| BUILT_IN.iter().all(|(known, _)| name != known))
        .map(|name| view! { <option value=name.clone()>{name.clone()}</option> });
    let acts = may_act.then(|| view! {
        <div class="actions">
            <span class="quiet when-none-ticked">"On all of them:"</span>
            <span class="quiet when-ticked">"On the ticked ones:"</span>
            <select name="workflow" aria-label="Workflow">{BUILT_IN.map(|(name, label)| view! { <option value=name>{label}</option> })} {choices.collect_view()}</select>
            <button>{icon::PLAY.view()} "Preview"</button>
        </div>
    });
    let selector = hidden_fields(&[("q", &view.q)]);
    let title = count(nodes.total, "node");
    let pager = pager(&nodes);
    view! {
        <ActionForm action=acting attr:class="card selection">
            <header><h2>{title}</h2> {selector} {acts}</header>
            <div class="scroll" tabindex="0"><table class="sortable"><thead>{headings}</thead><tbody>{rows}</tbody></table></div>
            {pager}
        </ActionForm>
    }
    .into_any()
}

fn heading(view: &View, label: &str, field: &str, extra: Option<AnyView>) -> AnyView {
    let sort = view.sort.as_deref().unwrap_or("name");
    let order = (sort.trim_start_matches('-') == field).then(|| if sort == field { "ascending" } else { "descending" });
    let next = if sort == field { format!("-{field}") } else { field.to_owned() };
    let href = address("/nodes", &View { sort: Some(next), ..view.clone() });
    view! { <th aria-sort=order><a href=href data-noscroll>{label.to_owned()}</a> {extra}</th> }.into_any()
}

fn row(ListedNode { node, columns }: &ListedNode, paths: &[&str], position: Option<usize>) -> AnyView {
    let tick = position.map(|position| view! { <td class="tick"><input type="checkbox" name=format!("ticked[{position}]") value=node.name.clone() aria-label=node.name.clone() use:untick_if_repurposed=node.name.clone() /></td> });
    // The server normalizes a fact path, so its quoting may differ from what was typed.
    let cell = |path: &&str| {
        let value =
            columns.iter().find(|(known, _)| known.replace('"', "") == path.replace(['"', ']'], "").replace('[', "."));
        view! { <td class="code">{or_dash(value.map(|(_, value)| shorten(&shown(value), 60)))}</td> }
    };
    view! {
        <tr>
            {tick}
            <td>{node_link(&node.name)}</td>
            <td>{badge(node.state)} " " {node.disabled.as_ref().map(|why| view! { <span class="badge warning">"disabled"</span> <span class="cause">{shorten(&why.to_string(), 60)}</span> })}</td>
            <td>{role_link(node.role.clone())}</td>
            <td>{or_dash(node.environment.clone())}</td>
            <td>{or_dash((node.presence != Presence::Unknown).then(|| badge(node.presence)))}</td>
            {paths.iter().map(cell).collect_view()}
            <td>{or_dash(node.last_run_at.map(ago))}</td>
        </tr>
    }
    .into_any()
}
