//! `/sources`: where the fleet's data comes from, and how to add more.

use thenward_model::fleet::source::{ChefToken, CutOverCheck, ExportDifference, Following, QueueStatus, Sources};

use super::prelude::*;
use crate::failure::{Notice, Result};

#[server(prefix = "/actions", endpoint = "sources")]
async fn read_sources() -> Result<(Viewer, Sources)> {
    Ok((backend().viewer().await?, backend().sources().await?))
}

/// Compares this server's exports with those of the PuppetDB that it follows.
#[server(prefix = "/actions", endpoint = "check-cut-over")]
async fn check_cut_over() -> Result<()> {
    backend().check_cut_over().await.map(drop)
}

#[server(prefix = "/actions", endpoint = "make-chef-token")]
async fn make_chef_token(node: Option<String>) -> Result<Notice> {
    let made = backend().create_chef_token(node.as_deref().map(str::trim).filter(|node| !node.is_empty())).await?;
    let url = backend().viewer().await?.fleet_url;
    let token = made.token.unwrap_or_default();
    Ok(Notice::with(
        "Add this to client.rb, and put the CA’s certificates in /etc/chef/trusted_certs, one in each file. The token is not shown again.",
        format!("data_collector.server_url \"{url}/data-collector/v0/\"\ndata_collector.token \"{token}\""),
    ))
}

#[server(prefix = "/actions", endpoint = "delete-chef-token")]
async fn delete_chef_token(id: i64) -> Result<()> {
    backend().delete_chef_token(id).await
}

#[component]
pub fn SourcesPage() -> impl IntoView {
    let checking = ServerAction::<CheckCutOver>::new();
    let making = ServerAction::<MakeChefToken>::new();
    let deleting = ServerAction::<DeleteChefToken>::new();
    let content = move |(viewer, sources): (Viewer, Sources)| {
        let puppet = puppet(&viewer, &sources);
        let chef = chef(&viewer, &sources, making, deleting);
        let queues = queues(sources.queues);
        let following = match sources.following {
            Some(status) => following(&viewer, status, checking),
            None => {
                let advice = "To try Thenward with no change to Puppet, name your PuppetDB in the server’s config file. It is only read.";
                let config = "[puppetdb]\nurl = \"https://puppetdb.example.com:8081\"\nca_file = \"ca.pem\"\ncert_file = \"cert.pem\"\nkey_file = \"key.pem\"";
                view! { <Card title="An existing PuppetDB">{empty("None is being followed", advice, Some(config.into()))}</Card> }.into_any()
            }
        };
        view! { <div class="columns even"><div>{following} {chef}</div><div>{puppet} {queues}</div></div> }.into_any()
    };
    view! { <PageHead title="Sources" /> {refusal(checking.value())} {refusal(deleting.value())} {reply(making.value())} {show(load(|| (), |()| read_sources()), content)} }
}

fn puppet(viewer: &Viewer, sources: &Sources) -> AnyView {
    let names = |names: &[String], flag: &str| {
        if names.is_empty() {
            view! { <span class="quiet">{format!("none: see {flag}")}</span> }.into_any()
        } else {
            names.join(", ").into_any()
        }
    };
    let summary = facts(vec![
        (
            "Nodes",
            view! { <a class="number" href=nodes_link(r#"tool = "puppet""#)>{sources.puppet_nodes}</a> }.into_any(),
        ),
        ("Compilers", names(&sources.compilers, "--compiler")),
        ("Readers", names(&sources.readers, "--reader")),
        ("Runs are kept", count(sources.retention_days, "day").into_any()),
    ]);
    let url = &viewer.fleet_url;
    let ways = [
        (
            "Beside your PuppetDB",
            "In puppetdb.conf.",
            format!("submit_only_server_urls = {url}\ncommand_broadcast = true"),
        ),
        (
            "As the only PuppetDB",
            "In puppetdb.conf. Compiles then fail while this server is down, as they do without PuppetDB.",
            format!("server_urls = {url}"),
        ),
        ("Reports alone", "In puppet.conf.", format!("reports = http\nreporturl = {url}/reports/upload")),
        (
            "As the classifier",
            "In puppet.conf, with the Puppet Server’s own files.",
            format!(
                "node_terminus = exec\nexternal_nodes = /usr/bin/thenward enc --server {url} --cert CERT --key KEY --ca-file CA"
            ),
        ),
    ];
    view! { <Card title="Puppet">{summary} {ways.map(setup_snippet)}</Card> }.into_any()
}

/// Renders the state of the PuppetDB that is being followed, and the cut-over check.
fn following(viewer: &Viewer, status: Following, checking: ServerAction<CheckCutOver>) -> AnyView {
    let state = match (&status.error, status.synced_at) {
        (Some(_), _) => ("badge bad", "not answering"),
        (None, None) => ("badge busy", "importing"),
        (None, Some(_)) => ("badge good", "following"),
    };
    let progress = |done: u64| {
        view! { <progress value=done max=status.nodes.max(1) aria-hidden="true" /> {format!(" {done} of {}", status.nodes)} }.into_any()
    };
    let summary = facts(vec![
        ("State", view! { <span class=state.0>{state.1}</span> }.into_any()),
        ("Address", status.url.clone().into_any()),
        ("Up to date", or_dash(status.synced_at.map(ago))),
        ("Nodes", progress(status.imported)),
        ("With their older runs", progress(status.with_history)),
    ]);
    let button = viewer.may(Permission::Operate).then(|| view! { <ActionForm action=checking><button disabled=move || checking.pending().get()>"Compare now"</button></ActionForm> });
    let outcome = status.last_check.map_or_else(
        || {
            empty(
                "Not compared yet",
                "Before compiles ask this server for exports, check that it has the same ones as PuppetDB.",
                None,
            )
        },
        verdict,
    );
    view! {
        <Card title="An existing PuppetDB">{summary}</Card>
        <section class="card"><header><h2>"Cut-over check"</h2> {button}</header> {outcome}</section>
    }
    .into_any()
}

fn queues(queues: Vec<QueueStatus>) -> AnyView {
    let row = |QueueStatus { name, read_at, error }| {
        let (class, state) = if error.is_some() { ("badge bad", "not answering") } else { ("badge good", "listening") };
        view! { <tr><td><b>{name}</b></td><td class="wide"><span class=class>{state}</span> <span class="cause">{error}</span></td><td class="end">{or_dash(read_at.map(ago))}</td></tr> }.into_any()
    };
    let advice = "To hear of launches and terminations at once, name Auto Scaling’s SQS queue in the config file. Other clouds can post to /api/v1/notices.";
    let body = match queues.is_empty() {
        true => empty(
            "No queue is being read",
            advice,
            Some("[queues.scaling]\nurl = \"https://sqs.REGION.amazonaws.com/ACCOUNT/QUEUE\"".into()),
        ),
        false => table(&["Queue", "State", ">Read"], queues.into_iter().map(row).collect()),
    };
    view! { <Card title="Clouds’ notices" more=("Their events", "/events?type=machine.*".into())>{body}</Card> }
        .into_any()
}

fn verdict(CutOverCheck { at, is_safe, ours, theirs, differences }: CutOverCheck) -> AnyView {
    let result = if is_safe {
        ("badge good", "the same".to_owned())
    } else {
        ("badge bad", format!("{}: do not switch yet", count(differences.total, "difference")))
    };
    let summary = facts(vec![
        ("Result", view! { <span class=result.0>{result.1}</span> }.into_any()),
        ("Exports here", ours.into_any()),
        ("In PuppetDB", theirs.into_any()),
        ("Compared", ago(at)),
    ]);
    let row = |ExportDifference { node, resource, difference }| {
        view! { <tr><td>{badge(difference)}</td><td>{node_link(&node)}</td><td class="code wide">{resource}</td></tr> }
            .into_any()
    };
    (
        summary,
        (!is_safe).then(|| table(&["Here it is", "Node", "Export"], differences.items.into_iter().map(row).collect())),
    )
        .into_any()
}

fn chef(
    viewer: &Viewer,
    sources: &Sources,
    making: ServerAction<MakeChefToken>,
    deleting: ServerAction<DeleteChefToken>,
) -> AnyView {
    const MAX_TOKENS_SHOWN: usize = 200;
    let may_edit = viewer.may(Permission::Administer);
    let row = |token: ChefToken| {
        let delete = may_edit.then(|| view! {
            <Confirm label="Delete" question="Reports sent with it will be refused."><ActionForm action=deleting>{hidden("id", token.id)} <button class="danger">"Delete the token"</button></ActionForm></Confirm>
        });
        view! { <tr><td class="wide">{token.node.unwrap_or_else(|| "any node with none of its own".into())}</td><td>{ago(token.created_at)} <span class="quiet">{format!(" by {}", token.created_by)}</span></td><td class="end">{delete}</td></tr> }.into_any()
    };
    let tokens = (!sources.chef_tokens.is_empty()).then(|| {
        table(
            &["Token for", "Made", ">Action"],
            sources.chef_tokens.iter().take(MAX_TOKENS_SHOWN).cloned().map(row).collect(),
        )
    });
    let summary = facts(vec![
        ("Nodes", view! { <a class="number" href=nodes_link(r#"tool = "chef""#)>{sources.chef_nodes}</a> }.into_any()),
        ("Tokens", sources.chef_tokens.len().into_any()),
    ]);
    let make = may_edit.then(|| view! {
        <ActionForm action=making attr:class="way search">
            <input name="node" aria-label="The node that a new token is for" placeholder="A node’s name, or nothing for a shared one" autocomplete="off" />
            <button>"Make a token"</button>
        </ActionForm>
    });
    view! { <Card title="Chef">{summary} {tokens} {make}</Card> }.into_any()
}
