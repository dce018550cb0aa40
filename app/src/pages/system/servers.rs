//! `/servers`: the Thenward servers, the Puppet Servers, and whether DNS leads to them.

use thenward_model::core::server::{Compiler, Discovery, DnsFinding, Server, ServerState};

use crate::pages::prelude::*;

const ENVIRONMENTS_SHOWN: usize = 3;

pub async fn page(visit: &Visit) -> Result<Page> {
    let Visit { services, actor, .. } = visit;
    let servers = services.servers.servers(actor).await?;
    let compilers = services.discovery.compilers(actor).await?;
    // Discovery queries DNS, so the page does not repeat it each time that it is brought up to date.
    let discovery = if visit.is_update { None } else { Some(services.discovery.discovery(actor).await) };
    let content = html! {
        (thenward_servers(visit, &servers))
        (titled_card("Puppet Servers", puppet_servers(visit, &compilers)))
        div.sections data-key="dns" data-keep {
            @if let Some(discovery) = discovery { (visit.show(discovery, dns)) }
        }
    };
    Ok(Page::new("Servers", content).polled())
}

pub async fn drain(visit: &Visit, form: Fields) -> Result<Answer> {
    let server = visit.services.servers.drain(&visit.actor, form.exact("name")).await?;
    Ok(Answer::done(format!("{} is being drained.", server.profile.name)))
}

pub async fn resume(visit: &Visit, form: Fields) -> Result<Answer> {
    let server = visit.services.servers.resume(&visit.actor, form.exact("name")).await?;
    Ok(Answer::done(format!("{} accepts agents again.", server.profile.name)))
}

fn thenward_servers(visit: &Visit, servers: &[Server]) -> Markup {
    let running: Vec<_> = servers.iter().filter(|server| server.state.is_running()).collect();
    let has_spare = running.iter().filter(|server| server.state == ServerState::Active).count() > 1;
    let configs_differ = running.windows(2).any(|pair| pair[0].profile.settings != pair[1].profile.settings);
    let row = |server: &Server| {
        let Server { state, is_on_duty, agents, started_at, seen_at, profile, .. } = server;
        let cells = html! {
            td { b { (profile.name) } }
            td.wide {
                (badge(*state))
                @if *state == ServerState::Draining && *agents == 0 && !is_on_duty {
                    (tag("safe to stop"))
                } @else if *is_on_duty && running.len() > 1 {
                    (tag("on duty"))
                }
            }
            td.end { (agents) }
            td.code { (profile.version) }
            td { (visit.ago(*started_at)) }
            td { (visit.ago(*seen_at)) }
            td.end { @if visit.may(Permission::Administer) { (drain_button(server, has_spare)) } }
        };
        Row::new(&profile.name, cells)
    };
    let headings = ["Server", "State", ">Agents", "Version", "Started", "Last heard", ">Action"];
    let events = html! { a href="/events?type=server.*" { "Their events" } };
    html! {
        @if configs_differ {
            (warning("These servers differ in their compilers, readers, limit on Puppet runs, logins, providers \
                      or queues. Give each the same config file."))
        }
        (card_with("Thenward", events, Table::new(&headings, servers.iter().map(row))))
    }
}

fn drain_button(server: &Server, has_spare: bool) -> Markup {
    let name = &server.profile.name;
    match server.state {
        ServerState::Active if has_spare => {
            let question =
                format!("Its {} will move to the other servers. Jobs keep running.", count(server.agents, "agent"));
            let button = html! { button.primary { "Drain it" } };
            Form::action("drain-server").about("name", name).confirm("Drain", &question, button)
        }
        ServerState::Draining => Form::action("resume-server").about("name", name).button("Resume"),
        _ => html! {},
    }
}

fn puppet_servers(visit: &Visit, compilers: &[Compiler]) -> Table {
    let all: u64 = compilers.iter().map(|compiler| compiler.nodes).sum();
    let headings = ["Server", ">Last compiles", ">Failing", "Code version", "Last contact", "Certificate"];
    Table::new(&headings, compilers.iter().map(|compiler| compiler_row(visit, compiler, all))).or_empty(
        empty_with_example(
            "No Puppet Server yet",
            "Give each Puppet Server’s certname, and configure it as the Sources page shows:",
            "thenward serve --compiler puppet.example.com",
        ),
    )
}

fn compiler_row(visit: &Visit, compiler: &Compiler, all_nodes: u64) -> Row {
    let Compiler { name, nodes, failing, code_versions, last_contact, certificate } = compiler;
    let its_nodes = selector_for("compiler", Some(name));
    let failing_nodes = format!(r#"{its_nodes} and state in ["failed", "stale_catalog"]"#);
    let mut versions: Vec<_> = code_versions.iter().collect();
    versions.sort_by_key(|(environment, _)| *environment != "production");
    let cells = html! {
        td { b { (shorten(name, 100)) } }
        td.end {
            a.number href=(nodes_path(&its_nodes)) { (nodes) }
            @if all_nodes > 0 { span.quiet { (format!(" · {:.0}%", *nodes as f64 * 100.0 / all_nodes as f64)) } }
        }
        td.end { a.number href=(nodes_path(&failing_nodes)) { (failing) } }
        td {
            @for (environment, version) in versions.iter().take(ENVIRONMENTS_SHOWN) {
                div { span.quiet { (shorten(environment, 30)) } " " code { (short_version(version)) } }
            }
            @if versions.is_empty() { span.quiet { "–" } }
            @if versions.len() > ENVIRONMENTS_SHOWN {
                a.number href="/timeline/code" { "and " (versions.len() - ENVIRONMENTS_SHOWN) " more" }
            }
        }
        td { (or_dash(last_contact.map(|at| visit.ago(at)))) }
        td {
            @if let Some(certificate) = certificate {
                (badge(certificate.state))
                @if let Some(at) = certificate.expires_at { span.quiet { " until " (visit.date(at)) } }
                span.cause { (certificate.alt_names.join(", ")) }
            } @else {
                span.quiet { "not on record" }
            }
        }
    };
    Row::new(name, cells)
}

fn dns(Discovery { srv_domain, records, puppet_conf, puppetdb_conf, agent_options, findings }: Discovery) -> Markup {
    let row = |DnsFinding { severity, message, fix }: &DnsFinding| {
        let cells = html! {
            td { (badge(*severity)) }
            td.wide.prose { (message) @if let Some(fix) = fix { span.cause { (fix) } } }
        };
        Row::new(message, cells)
    };
    let check = html! {
        @if srv_domain.is_some() {
            (Table::new(&["Result", "Record"], findings.iter().map(row)))
        } @else {
            (empty_with_example(
                "DNS is not being checked",
                "To have nodes find their servers by SRV records, name your domain in each server’s config file:",
                "[dns]\nsrv_domain = \"example.com\"",
            ))
        }
    };
    let settings = html! {
        (setup_snippet("SRV records", "In the domain’s zone.", &records))
        (setup_snippet("Each node", "In puppet.conf.", &puppet_conf))
        (setup_snippet("Each Puppet Server", "In puppetdb.conf.", &puppetdb_conf))
        (setup_snippet("Each thenward-agent", "Among its options.", &agent_options))
    };
    html! { (titled_card("What DNS says", check)) (titled_card("Records and settings for this site", settings)) }
}
