//! `/sources`: where the fleet's data comes from, and how to add more.

use thenward_model::fleet::source::{ChefToken, CutOverCheck, ExportDifference, Following, QueueStatus, Sources};

use crate::pages::prelude::*;

const CHEF_TOKENS_ON_A_PAGE: u32 = 100;
const PUPPETDB_EXAMPLE: &str = r#"[puppetdb]
url = "https://puppetdb.example.com:8081"
ca_file = "ca.pem"
cert_file = "cert.pem"
key_file = "key.pem""#;

pub async fn page(visit: &Visit) -> Result<Page> {
    let sources = visit.services.sources.sources(&visit.actor).await?;
    let content = html! {
        div.columns.even {
            div { (puppet(visit, &sources)) (chef(visit, &sources)?) }
            div {
                @match &sources.following {
                    Some(status) => (following(visit, status)),
                    None => (not_following()),
                }
                (queues(visit, &sources.queues))
            }
        }
    };
    Ok(Page::new("Sources", content))
}

/// Compares this server's exports with those of the PuppetDB that it follows.
pub async fn check_cut_over(visit: &Visit, _: Fields) -> Result<Answer> {
    let check = visit.services.sources.check_cut_over(&visit.actor).await?;
    Ok(match check.differences.total {
        0 if check.is_safe => Answer::done("The exports are the same."),
        differences => Answer::done(format!("The exports have {}.", count(differences, "difference"))).as_warning(),
    })
}

pub async fn make_connection_token(visit: &Visit, _: Fields) -> Result<Answer> {
    let chain = visit.services.clients.chain();
    let made = visit.services.sources.create_connection_token(&visit.actor, &chain).await?;
    let (token, url, digest) = (made.token, &visit.site.fleet_url, made.ca_digest);
    let command = format!("THENWARD_TOKEN={token} thenward connect --server {url} --ca-digest {digest}");
    let advice = "Install the package thenward on your Puppet Server, and run this there as root within an hour. \
        It shows its changes, and asks before it makes them.";
    Ok(Answer::done(advice).with_listing("", &command))
}

pub async fn make_chef_token(visit: &Visit, form: Fields) -> Result<Answer> {
    let made = visit.services.sources.create_chef_token(&visit.actor, form.get("node")).await?;
    let settings = format!(
        "data_collector.server_url \"{}/data-collector/v0/\"\ndata_collector.token \"{}\"",
        visit.site.fleet_url,
        made.token.unwrap_or_default()
    );
    let advice = "Add this to client.rb, and put the CA’s certificates in /etc/chef/trusted_certs, one in each file. \
        The token is not shown again.";
    Ok(Answer::done(advice).with_listing("", &settings))
}

pub async fn delete_chef_token(visit: &Visit, form: Fields) -> Result<Answer> {
    visit.services.sources.delete_chef_token(&visit.actor, form.require("id")?).await?;
    Ok(Answer::done("The token is deleted."))
}

fn puppet(visit: &Visit, sources: &Sources) -> Markup {
    let url = &visit.site.fleet_url;
    let reports = format!("reports = http\nreporturl = {url}/reports/upload");
    let classifier = format!(
        "node_terminus = exec\nexternal_nodes = /usr/bin/thenward enc --server {url} --cert CERT --key KEY --ca-file CA"
    );
    let archive = format!("curl --cert CERT --key KEY --cacert CA -F archive=@export.tgz {url}/pdb/admin/v1/archive");
    let by_hand = html! {
        (setup_snippet(
            "Beside your PuppetDB",
            "In puppetdb.conf.",
            &format!("submit_only_server_urls = {url}\ncommand_broadcast = true"),
        ))
        (setup_snippet(
            "As the only PuppetDB",
            "In puppetdb.conf. Compiles then fail while this server is down, as they do without PuppetDB.",
            &format!("server_urls = {url}"),
        ))
        (setup_snippet("Reports alone", "In puppet.conf.", &reports))
        (setup_snippet("As the classifier", "In puppet.conf, with Puppet Server’s certificate and key.", &classifier))
        (setup_snippet(
            "From PuppetDB’s archive",
            "Use a compiler’s certificate and key. A GET of the same URL exports an archive.",
            &archive,
        ))
    };
    let connect = html! {
        p { "One command, which you run on your Puppet Server, makes it send its runs to Thenward." }
        button.primary { "Connect a Puppet Server" }
    };
    let content = html! {
        dl.facts {
            (labelled("Nodes", nodes_of_tool("puppet", sources.puppet_nodes)))
            (labelled("Compilers", names_or_none(&sources.compilers)))
            (labelled("Readers", names_or_none(&sources.readers)))
            (labelled("Runs are kept", count(sources.retention_days, "day")))
        }
        @if visit.may(Permission::Administer) {
            (Form::action("make-connection-token").class("way connect").around(connect))
        }
        details.by-hand data-key="by-hand" { summary.way { "The settings, for connecting by hand" } (by_hand) }
    };
    titled_card("Puppet", content)
}

fn nodes_of_tool(tool: &str, number: u64) -> Markup {
    html! { a.number href=(nodes_path(&selector_for("tool", Some(tool)))) { (number) } }
}

fn names_or_none(names: &[String]) -> Markup {
    html! { @if names.is_empty() { span.quiet { "none" } } @else { (names.join(", ")) } }
}

fn not_following() -> Markup {
    let advice = "To try Thenward with no change to Puppet, name your PuppetDB in the server’s config file. \
                  Thenward only reads from it.";
    titled_card("An existing PuppetDB", empty_with_example("No PuppetDB is being followed", advice, PUPPETDB_EXAMPLE))
}

/// Renders the state of the PuppetDB that is being followed, and the cut-over check.
fn following(visit: &Visit, status: &Following) -> Markup {
    let state = match (&status.error, status.synced_at) {
        (Some(_), _) => html! { span.badge.bad { "not answering" } },
        (None, None) => html! { span.badge.busy { "importing" } },
        (None, Some(_)) => html! { span.badge.good { "following" } },
    };
    let progress = |done: u64| {
        html! { progress value=(done) max=(status.nodes.max(1)) aria-hidden="true" {} " " (done) " of " (status.nodes) }
    };
    let summary = html! {
        dl.facts {
            (labelled("State", state))
            (labelled("Address", &status.url))
            (labelled("Up to date", or_dash(status.synced_at.map(|at| visit.ago(at)))))
            (labelled("Nodes", progress(status.imported)))
            (labelled("With their older runs", progress(status.with_history)))
        }
    };
    let button =
        html! { @if visit.may(Permission::Operate) { (Form::action("check-cut-over").button("Compare now")) } };
    let advice = "Before compiles ask this server for exports, check that it has the same ones as PuppetDB.";
    let outcome = status.last_check.as_ref().map_or_else(|| empty("Not compared yet", advice), |it| verdict(visit, it));
    html! { (titled_card("An existing PuppetDB", summary)) (card_with("Cut-over check", button, outcome)) }
}

fn verdict(visit: &Visit, CutOverCheck { at, is_safe, ours, theirs, differences }: &CutOverCheck) -> Markup {
    let result = match is_safe {
        true => html! { span.badge.good { "the same" } },
        false => html! { span.badge.bad { (count(differences.total, "difference")) ": do not switch yet" } },
    };
    let row = |ExportDifference { node, resource, difference }: &ExportDifference| {
        let cells = html! { td { (badge(*difference)) } td { (node_link(node)) } td.code.wide { (resource) } };
        Row::new(format!("{node} {resource}"), cells)
    };
    html! {
        dl.facts {
            (labelled("Result", result))
            (labelled("Exports here", ours))
            (labelled("In PuppetDB", theirs))
            (labelled("Compared", visit.ago(*at)))
        }
        (Table::new(&["On this server", "Node", "Export"], differences.items.iter().map(row)))
        @if differences.total > differences.items.len() as u64 {
            footer.pager { "The first " (differences.items.len()) " are shown. Fix them, and compare again." }
        }
    }
}

fn queues(visit: &Visit, queues: &[QueueStatus]) -> Markup {
    let row = |QueueStatus { name, read_at, error }: &QueueStatus| {
        let cells = html! {
            td { b { (name) } }
            td.wide {
                @match error {
                    Some(error) => { span.badge.bad { "not answering" } span.cause { (error) } }
                    None => span.badge.good { "listening" },
                }
            }
            td.end { (or_dash(read_at.map(|at| visit.ago(at)))) }
        };
        Row::new(name, cells)
    };
    let table = Table::new(&["Queue", "State", ">Read"], queues.iter().map(row)).or_empty(empty_with_example(
        "No queue is being read",
        "To hear of launches and terminations at once, name Auto Scaling’s SQS queue in the config file. \
        Other clouds can post to /api/v1/notices.",
        "[queues.scaling]\nurl = \"https://sqs.REGION.amazonaws.com/ACCOUNT/QUEUE\"",
    ));
    card_with("Cloud notices", html! { a href="/events?type=machine.*" { "Their events" } }, table)
}

fn chef(visit: &Visit, sources: &Sources) -> Result<Markup> {
    let first = visit.query.parse("cursor")?.unwrap_or(0);
    let tokens = List::slice(sources.chef_tokens.clone(), first, CHEF_TOKENS_ON_A_PAGE);
    let new_token = html! {
        input name="node" aria-label="The node that a new token is for" autocomplete="off"
            placeholder="A node’s name, or nothing for a shared one";
        button { "Make a token" }
    };
    let content = html! {
        dl.facts { (labelled("Nodes", nodes_of_tool("chef", sources.chef_nodes))) (labelled("Tokens", tokens.total)) }
        (Table::paged(visit, &["Token for", "Made", ">Action"], &tokens, |token| chef_token_row(visit, token)))
        @if visit.may(Permission::Administer) {
            (Form::create("make-chef-token").class("way search").around(new_token))
        }
    };
    Ok(titled_card("Chef", content))
}

fn chef_token_row(visit: &Visit, token: &ChefToken) -> Row {
    let delete = Form::action("delete-chef-token").about("id", token.id);
    let cells = html! {
        td.wide {
            (token.node.as_deref().unwrap_or("any node without its own token"))
            @if token.suspended { (tag("suspended")) }
        }
        td {
            (visit.ago(token.created_at)) span.quiet { " by " (token.created_by) }
            @if let Some(owner) = &token.owner { small.cause { "owned by " (who(owner)) } }
        }
        td.end {
            @if visit.may(Permission::Administer) {
                (delete.confirm_danger("Delete", "Reports sent with this token will be refused.", "Delete the token"))
            }
        }
    };
    Row::new(token.id, cells)
}
