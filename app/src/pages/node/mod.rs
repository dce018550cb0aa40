//! `/nodes/{name}`: one node, why it has its role, and a tab for each thing that is known of it.

mod facts;
mod health;
mod resources;
mod runs;

use chrono::TimeDelta;
use thenward_model::ca::certificate::Certificate;
use thenward_model::fleet::catalog::{NodeExports, Resource};
use thenward_model::fleet::node::{Disabled, NodeDetail, Presence};
use thenward_model::fleet::role::{Choice, RoleSource};
use thenward_model::fleet::run::Run;

use super::prelude::*;
use crate::failure::Result;

const TABS: [(&str, &str); 6] = [
    ("", "Runs"),
    ("health", "Health"),
    ("facts", "Facts"),
    ("changes", "Fact changes"),
    ("resources", "Resources"),
    ("exports", "Exports"),
];
/// The time for which a refusal or a rebuild stays on the page.
const NOTICE_LIFETIME: TimeDelta = TimeDelta::days(14);

#[derive(Clone, Serialize, Deserialize)]
pub struct NodeView {
    viewer: Viewer,
    /// The node's details without its facts, which may be large.
    detail: NodeDetail,
    certificate: Option<Certificate>,
    tab: Tab,
}

/// The data of the tab that is open.
#[derive(Clone, Serialize, Deserialize)]
enum Tab {
    Runs(List<Run>),
    Facts(List<(String, String)>),
    Changes(List<thenward_model::fleet::facts::FactChanges>),
    Resources(List<Resource>),
    Exports(NodeExports),
    Health(Vec<thenward_model::machines::health::NodeHealth>, List<thenward_model::core::event::Event>),
}

#[server(prefix = "/actions", endpoint = "node")]
async fn read_node(
    name: String,
    tab: Option<String>,
    search: Option<String>,
    cursor: Option<String>,
) -> Result<NodeView> {
    let backend = backend();
    let mut detail = backend.node(&name).await?;
    let search = search.unwrap_or_default();
    let name = &detail.node.name;
    let all_facts = std::mem::take(&mut detail.facts);
    let tab = match tab.as_deref() {
        Some("facts") => Tab::Facts(facts::search(&all_facts, &search, cursor)),
        Some("changes") => Tab::Changes(backend.fact_changes(name, Paging { limit: Some(20), cursor }).await?),
        Some("resources") => {
            Tab::Resources(backend.node_resources(name, &search, Paging::at(cursor)).await?.map(resources::cut))
        }
        Some("exports") => Tab::Exports(resources::cut_all(backend.node_exchange(name).await?)),
        Some("health") => {
            let kinds = Some("check.*,healing.*,machine.*,host.*".into());
            let node = Some(name.clone());
            let history = backend
                .events(
                    &thenward_model::core::event::EventFilter { kinds, node, ..Default::default() },
                    Paging::at(cursor),
                )
                .await?;
            Tab::Health(backend.health(None, Some(name), Paging::first(200)).await?.items, history)
        }
        _ => Tab::Runs(backend.runs(name, Paging { limit: Some(200), cursor }).await?),
    };
    // Anyone can add a request to a name's history, so an issued certificate is preferred to the newest entry.
    let named = thenward_model::ca::certificate::CertificateFilter::named(detail.node.image.as_ref().unwrap_or(name));
    let history = backend.certificates(&named, Paging::default()).await?.items;
    let certificate = history.into_iter().min_by_key(|it| (it.expires_at.is_none(), it.superseded));
    Ok(NodeView { viewer: backend.viewer().await?, detail, certificate, tab })
}

/// Pins a node's role and environment. Two empty values remove the pin.
#[server(prefix = "/actions", endpoint = "pin-node")]
async fn pin_node(name: String, role: Option<String>, environment: Option<String>) -> Result<()> {
    let [role, environment] =
        [role, environment].map(|word| Some(word?.trim().to_owned()).filter(|word| !word.is_empty()));
    backend().pin_node(&name, Choice { role, environment }).await.map(drop)
}

#[component]
pub fn NodePage() -> impl IntoView {
    let name = path_part("name");
    let tab = query::<String>("tab");
    let search = query::<String>("search");
    let cursor = query::<String>("cursor");
    let pinning = ServerAction::<PinNode>::new();
    let data = load(
        move || (name.get(), tab.get(), search.get(), cursor.get()),
        |(name, tab, search, cursor)| read_node(name, tab, search, cursor),
    );
    show(data, move |node| content(node, tab.get_untracked().unwrap_or_default(), pinning))
}

fn content(
    NodeView { viewer, detail, certificate, tab }: NodeView,
    current: String,
    pinning: ServerAction<PinNode>,
) -> AnyView {
    let name = detail.node.name.clone();
    let path = node_path(&detail.node.name);
    let tab_link = |(value, label): (&str, &'static str)| view! { <a href=link(&path, &[("tab", value)]) data-noscroll aria-current=(value == current).then_some("true")>{label}</a> };
    let body = match tab {
        Tab::Runs(list) => runs::list(list, detail.last_good_run, detail.rebuilt_at),
        Tab::Health(now, history) => health::tab(now, history),
        Tab::Facts(list) => facts::list(list),
        Tab::Changes(list) => facts::changes(list),
        Tab::Resources(list) => resources::list(list),
        Tab::Exports(exchange) => resources::exchange(exchange),
    };
    let buttons = actions(&viewer, &detail, pinning);
    let notices = notices(&detail);
    let summary = summary(detail, certificate);
    view! {
        <PageHead title=name within=("Nodes", "/nodes")>{buttons}</PageHead>
        {refusal(pinning.value())}
        {notices}
        <Card>{summary}</Card>
        <div class="tabs">{TABS.map(tab_link)}</div>
        {body}
    }
    .into_any()
}

fn actions(
    viewer: &Viewer,
    NodeDetail { node, pin, tombstone, .. }: &NodeDetail,
    pinning: ServerAction<PinNode>,
) -> AnyView {
    let selector = selector_for("name", Some(&node.name));
    let name = node.name.clone();
    let Choice { role, environment } = pin.clone();
    let open = node.role.as_deref().unwrap_or(thenward_model::fleet::timeline::NO_ROLE);
    let may_act = viewer.may(Permission::Run) && tombstone.is_none();
    let decommission = may_act
        .then(|| view! { <a class="button" href=format!("{}/decommission", node_path(&name))>"Decommission…"</a> });
    let events = link("/events", &[("node", &name)]);
    let converge = (may_act && node.presence != Presence::Unknown)
        .then(|| view! { <a class="button primary" href=link("/workflows/converge/run", &[("only", &selector)])>{icon::PLAY.view()} "Converge"</a> });
    let pin = viewer.may(Permission::Administer).then(|| view! {
        <Confirm label="Pin" question="A pin overrules its certificate, every rule and its own facts. Empty both to remove it.">
            <ActionForm action=pinning attr:class="stack">
                {hidden("name", name)}
                <label>"Role" <input name="role" value=role autocomplete="off" /></label>
                <label>"Environment" <input name="environment" value=environment autocomplete="off" /></label>
                <button class="primary">"Save the pin"</button>
            </ActionForm>
        </Confirm>
    });
    view! { <div class="actions"><a class="button" href=link("/timeline", &[("q", &selector), ("open", open)])>"Timeline"</a> <a class="button" href=events>"Events"</a> {pin} {decommission} {converge}</div> }.into_any()
}

fn notices(detail: &NodeDetail) -> AnyView {
    let is_recent = |at| crate::live::Live::get().now.get_untracked() - at < NOTICE_LIFETIME;
    let placement = &detail.placement;
    let clones = List::whole(detail.clones.clone());
    let conflict = (!placement.conflict.is_empty()).then(|| {
        format!("The rules of {} all match this node, so it has no role and its compiles fail. Narrow a rule, or pin the node.", placement.conflict.join(" and "))
    });
    let texts = [
        detail.tombstone.as_ref().map(|it| {
            let why = it.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            format!("Decommissioned at {} by {}{why}.", exact(it.at), super::events::who(&it.by))
        }),
        detail.deactivated_at.filter(|_| detail.tombstone.is_none()).map(|at| {
            format!(
                "Deactivated at {}. It is in no list and its exports are withdrawn, until it reports again.",
                exact(at)
            )
        }),
        conflict,
        (!placement.notes.is_empty()).then(|| placement.notes.join(" ")),
        detail
            .refusal
            .as_ref()
            .filter(|refusal| is_recent(refusal.at))
            .map(|refusal| format!("{}: {}", exact(refusal.at), refusal.reason)),
        detail
            .rebuilt_at
            .filter(|at| is_recent(*at))
            .map(|at| format!("Rebuilt: since {}, another machine reports under this name.", exact(at))),
    ];
    let clones = (clones.total > 0).then(|| warning(view! { "These report the same machine id, so they are probably clones of one image: " {some_nodes(&clones)} }));
    (texts.into_iter().flatten().map(warning).collect_view(), clones).into_any()
}

fn summary(
    NodeDetail { node, placement, reported_environment, tasks, instance, machine_state, .. }: NodeDetail,
    certificate: Option<Certificate>,
) -> AnyView {
    let why = |source, by_rule: &'static str, by_fact: &'static str| match source {
        RoleSource::Pin => " pinned",
        RoleSource::Certificate => " from its certificate",
        RoleSource::Rule => by_rule,
        RoleSource::Fact => by_fact,
    };
    let with_note =
        |value: AnyView, note: Option<String>| view! { {value} <span class="quiet">{note}</span> }.into_any();
    let by_rule = if placement.is_claimed { " by a rule over what it claims" } else { " by its rule" };
    let elsewhere = reported_environment
        .filter(|reported| Some(reported) != node.environment.as_ref())
        .map(|reported| format!(", last ran in {reported}"));
    let environment_note = placement
        .environment_source
        .map(|source| format!("{}{}", why(source, " from its role", " its own choice"), elsewhere.unwrap_or_default()));
    let certificate = certificate.map(|certificate| {
        let state =
            view! { <a href=super::certificates::history_path(&certificate.name)>{badge(certificate.state)}</a> };
        let is_valid = certificate.state == thenward_model::ca::certificate::CertificateState::Signed;
        with_note(
            state.into_any(),
            certificate.expires_at.filter(|_| is_valid).map(|at| format!(" until {}", date(at))),
        )
    });
    let agent = (node.presence != Presence::Unknown)
        .then(|| view! { {badge(node.presence)} " " <span class="quiet">{ago(node.presence_since)}</span> });
    let always = [
        ("State", badge(node.state)),
        (
            "Role",
            with_note(
                role_link(node.role),
                placement.source.map(|source| why(source, by_rule, " from its role fact").to_owned()),
            ),
        ),
        ("Environment", with_note(or_dash(node.environment), environment_note)),
        ("Agent", or_dash(agent)),
    ];
    let sometimes = [
        ("Tool", node.tool.map(|tool| view! { <span class="capital">{tool.to_string()}</span> }.into_any())),
        (
            "Code",
            node.code_version
                .map(|version| view! { <code title=version.clone()>{short_version(&version)}</code> }.into_any()),
        ),
        (
            "Machine",
            (instance.is_some() || machine_state.is_some())
                .then(|| view! { <code>{instance}</code> " " {machine_state.map(badge)} }.into_any()),
        ),
        ("Certificate", certificate),
        (
            "Shares the certificate",
            node.image.map(|image| view! { <a href="/certificates/images">{image}</a> }.into_any()),
        ),
        ("Puppet", node.disabled.map(disabled_note)),
        ("Tasks", (!tasks.is_empty()).then(|| tasks.join(", ").into_any())),
    ];
    crate::ui::facts(
        always.into_iter().chain(sometimes.into_iter().filter_map(|(label, value)| Some((label, value?)))).collect(),
    )
}

fn disabled_note(disabled: Disabled) -> AnyView {
    let until = disabled.until.map(|until| format!(", until {}", exact(until)));
    view! { <span class="badge warning">"disabled"</span> " " {disabled.to_string()} {until} }.into_any()
}
