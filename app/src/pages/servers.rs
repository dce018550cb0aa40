//! `/servers`: the Thenward servers, the Puppet Servers, and whether DNS leads to them.

use thenward_model::core::server::{Compiler, Discovery, DnsFinding, Server, ServerState};
use thenward_model::core::text::quoted;

use super::prelude::*;
use crate::failure::Result;

const ENVIRONMENTS_SHOWN: usize = 3;

#[server(prefix = "/actions", endpoint = "servers")]
async fn read_servers() -> Result<(Viewer, Vec<Server>, Vec<Compiler>)> {
    Ok((backend().viewer().await?, backend().servers().await?, backend().compilers().await?))
}

#[server(prefix = "/actions", endpoint = "discovery")]
async fn read_discovery() -> Result<Discovery> {
    backend().discovery().await
}

/// Starts or stops draining a server.
#[server(prefix = "/actions", endpoint = "drain-server")]
async fn drain(name: String, is_draining: bool) -> Result<()> {
    backend().set_draining(&name, is_draining).await.map(drop)
}

#[component]
pub fn ServersPage() -> impl IntoView {
    crate::live::keep_refreshing();
    let draining = ServerAction::<Drain>::new();
    let content = move |(viewer, servers, compilers): (Viewer, Vec<Server>, Vec<Compiler>)| {
        let draining = viewer.may(Permission::Administer).then_some(draining);
        view! { {thenward_servers(&servers, draining)} <Card title="Puppet Servers">{puppet(compilers)}</Card> }
            .into_any()
    };
    // Discovery is read once for each visit, since it queries DNS.
    let discovery = Resource::new(|| (), |()| read_discovery());
    view! { <PageHead title="Servers" /> {refusal(draining.value())} {show(load(|| (), |()| read_servers()), content)} {show(discovery, dns)} }
}

fn thenward_servers(servers: &[Server], draining: Option<ServerAction<Drain>>) -> AnyView {
    let running: Vec<_> = servers.iter().filter(|server| server.state.is_running()).collect();
    let has_spare = running.iter().filter(|server| server.state == ServerState::Active).count() > 1;
    let config_mismatch = running.windows(2).any(|pair| pair[0].profile.settings != pair[1].profile.settings).then(|| {
        warning("These servers differ in their compilers, readers, cap, logins, providers or queues. Give each the same config file.")
    });
    let row = |Server { state, is_on_duty, agents, started_at, seen_at, profile, .. }: Server| {
        let fields = (hidden("name", &profile.name), hidden("is_draining", state == ServerState::Active));
        let button = draining.map(|action| match state {
            ServerState::Active if has_spare => {
                let question = format!("Its {} will move to the other servers. Jobs run on.", count(agents, "agent"));
                view! { <Confirm label="Drain" question><ActionForm action>{fields} <button class="primary">"Drain it"</button></ActionForm></Confirm> }.into_any()
            }
            ServerState::Draining => view! { <ActionForm action>{fields} <button>"Resume"</button></ActionForm> }.into_any(),
            _ => ().into_any(),
        });
        let remark = match state {
            ServerState::Draining if agents == 0 && !is_on_duty => Some("safe to stop"),
            _ => (is_on_duty && running.len() > 1).then_some("on duty"),
        };
        view! {
            <tr>
                <td><b>{profile.name}</b></td>
                <td class="wide">{badge(state)} " " {remark.map(|words| view! { <span class="tag">{words}</span> })}</td>
                <td class="end">{agents}</td>
                <td class="code">{profile.version}</td>
                <td>{ago(started_at)}</td>
                <td>{ago(seen_at)}</td>
                <td class="end">{button}</td>
            </tr>
        }
        .into_any()
    };
    let table = table(
        &["Server", "State", ">Agents", "Version", "Started", "Last heard", ">Action"],
        servers.iter().cloned().map(row).collect(),
    );
    view! { {config_mismatch} <Card title="Thenward" more=("Their events", "/events?type=server.*".into())>{table}</Card> }
        .into_any()
}

fn puppet(compilers: Vec<Compiler>) -> AnyView {
    if compilers.is_empty() {
        return empty(
            "No Puppet Server yet",
            "Name each one’s certificate, and point it here as Sources shows:",
            Some("thenward serve --compiler puppet.example.com".into()),
        );
    }
    let all: u64 = compilers.iter().map(|compiler| compiler.nodes).sum();
    let row = |Compiler { name, nodes, failing, code_versions, last_contact, certificate }: Compiler| {
        let its = format!("compiler = {}", quoted(&name));
        let theirs = nodes_link(&its);
        let failed = nodes_link(&format!(r#"{its} and state in ["failed", "stale_catalog"]"#));
        let mut versions: Vec<_> = code_versions.into_iter().collect();
        versions.sort_by_key(|(environment, _)| environment != "production");
        let version = |(environment, version): &(String, String)| view! { <div><span class="quiet">{shorten(environment, 30)}</span> " " <code>{short_version(version)}</code></div> };
        let more = versions
            .len()
            .checked_sub(ENVIRONMENTS_SHOWN)
            .filter(|more| *more > 0)
            .map(|more| view! { <div class="quiet">{format!("and {more} more")}</div> });
        let certificate = match certificate {
            Some(it) => view! { {badge(it.state)} " " <span class="quiet">{it.expires_at.map(|at| format!("until {}", date(at)))}</span> <span class="cause">{it.alt_names.join(", ")}</span> }.into_any(),
            None => view! { <span class="quiet">"not on record"</span> }.into_any(),
        };
        view! {
            <tr>
                <td><b>{shorten(&name, 100)}</b></td>
                <td class="end"><a class="number" href=theirs>{nodes}</a> <span class="quiet">{(all > 0).then(|| format!(" · {:.0}%", nodes as f64 * 100.0 / all as f64))}</span></td>
                <td class="end"><a class="number" href=failed>{failing}</a></td>
                <td>{or_dash((!versions.is_empty()).then(|| versions.iter().take(ENVIRONMENTS_SHOWN).map(version).collect_view()))} {more}</td>
                <td>{or_dash(last_contact.map(ago))}</td>
                <td>{certificate}</td>
            </tr>
        }
        .into_any()
    };
    table(
        &["Server", ">Last compiles", ">Failing", "Code version", "Last contact", "Certificate"],
        compilers.into_iter().map(row).collect(),
    )
}

fn dns(Discovery { srv_domain, records, puppet_conf, puppetdb_conf, agent_options, findings }: Discovery) -> AnyView {
    let row = |DnsFinding { severity, message, fix }| {
        view! { <tr><td>{badge(severity)}</td><td class="wide prose">{message} <span class="cause">{fix}</span></td></tr> }.into_any()
    };
    let check = match srv_domain {
        Some(_) => table(&["Result", "Record"], findings.into_iter().map(row).collect()),
        None => empty(
            "DNS is not being checked",
            "To have nodes find their servers by SRV records, name your domain in each server’s config file:",
            Some("[dns]\nsrv_domain = \"example.com\"".into()),
        ),
    };
    let ways = [
        ("SRV records", "In the domain’s zone.", records),
        ("Each node", "In puppet.conf.", puppet_conf),
        ("Each Puppet Server", "In puppetdb.conf.", puppetdb_conf),
        ("Each thenward-agent", "Among its options.", agent_options),
    ];
    view! { <Card title="What DNS says">{check}</Card> <Card title="Records and settings for this site">{ways.map(setup_snippet)}</Card> }.into_any()
}
