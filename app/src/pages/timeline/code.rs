//! `/timeline/code`: how long a code version took to reach the fleet, and how its nodes fared.

use chrono::TimeDelta;
use thenward_model::fleet::node::Node;
use thenward_model::fleet::timeline::{CodeNodes, CodeVersion, Convergence};

use super::zoom::instant;
use crate::failure::Result;
use crate::pages::prelude::*;

/// Lists the code versions, with the convergence of the chosen one. The default is production's newest, or else the
/// newest of all.
#[server(prefix = "/actions", endpoint = "code-versions")]
async fn read_versions(
    environment: Option<String>,
    version: Option<String>,
    arrival: Option<u32>,
    list: Option<CodeNodes>,
    cursor: Option<String>,
) -> Result<(Vec<CodeVersion>, Option<Convergence>)> {
    let versions = backend().code_versions(Paging::first(200)).await?.items;
    let newest = versions
        .iter()
        .find(|code| code.environment == "production")
        .or(versions.first())
        .map(|code| (code.environment.clone(), code.version.clone()));
    let Some((environment, version)) = environment.zip(version).or(newest) else { return Ok((versions, None)) };
    let query = thenward_model::fleet::timeline::ConvergenceQuery { arrival, list: Some(list.unwrap_or_default()) };
    Ok((versions, Some(backend().convergence(&environment, &version, query, Paging::at(cursor)).await?)))
}

#[component]
pub fn CodePage() -> impl IntoView {
    let environment = query::<String>("environment");
    let version = query::<String>("version");
    let cursor = query::<String>("cursor");
    let arrival = query::<u32>("arrival");
    let list = query::<CodeNodes>("list");
    let data = load(
        move || (environment.get(), version.get(), arrival.get(), list.get(), cursor.get()),
        |(environment, version, arrival, list, cursor)| read_versions(environment, version, arrival, list, cursor),
    );
    view! { {super::head()} {show(data, move |data| content(data, list.get_untracked().unwrap_or_default()))} }
}

fn content((versions, convergence): (Vec<CodeVersion>, Option<Convergence>), listed: CodeNodes) -> AnyView {
    let Some(convergence) = convergence else {
        let advice = "Unless told otherwise, Puppet’s version is only the time of the compile. Give each environment.conf a line like this. For Chef, it is the revision of a Policyfile.";
        let setting = "config_version = /usr/bin/git -C $environmentpath/$environment rev-parse HEAD";
        return view! { <Card>{empty("No code versions yet", advice, Some(setting.into()))}</Card> }.into_any();
    };
    let entry = |code: &CodeVersion| {
        view! {
            <a href=code_path(code) data-noscroll aria-current=(*code == convergence.code).then_some("true")>
                {short_version(&code.version)} <span class="quiet">{code.environment.clone()} {(code.arrival > 1).then_some(", again")}</span> {ago(code.first_seen_at)}
            </a>
        }
    };
    let list = versions.iter().map(entry).collect_view();
    view! { <div class="columns narrow-first explorer"><div><Card title="Versions"><div class="picker">{list}</div></Card></div><div>{details(convergence, listed)}</div></div> }.into_any()
}

fn details(spread: Convergence, listed: CodeNodes) -> AnyView {
    let first = spread.code.first_seen_at;
    let after = |at: Option<_>| {
        at.map_or_else(
            || view! { <span class="quiet">"not yet"</span> }.into_any(),
            |at| format!("after {}", length(at - first)).into_any(),
        )
    };
    let due = spread.expected.max(1);
    let number = |nodes: CodeNodes, text: String| {
        let path = format!("{}&list={nodes}", code_path(&spread.code));
        view! { <a class="number" href=path data-noscroll aria-current=(nodes == listed).then_some("true")>{text}</a> }
            .into_any()
    };
    let summary = facts(vec![
        (if spread.code.arrival > 1 { "Back again" } else { "First seen" }, exact(first).into_any()),
        ("Ran it", number(CodeNodes::Ran, spread.ran.to_string())),
        ("Failed on it", number(CodeNodes::Failed, spread.failed.to_string())),
        ("Still on it", number(CodeNodes::Current, spread.current.to_string())),
        ("Skipped it", number(CodeNodes::Passed, spread.passed.to_string())),
        ("Lagging", number(CodeNodes::Lagging, spread.lagging.total.to_string())),
        ("Reached", number(CodeNodes::Reached, format!("{} of {}", spread.reached, count(spread.expected, "node")))),
        ("Half", after(spread.half_at)),
        ("Nine in ten", after(spread.most_at)),
        ("All", after(spread.all_at)),
    ]);
    let failures = (spread.failed > 0).then(|| {
        let words = format!("It failed on {} of the {} that ran it. ", spread.failed, count(spread.ran, "node"));
        warning(view! { {words} {number(CodeNodes::Failed, "Show them".into())} })
    });
    let end = spread.curve.last().map_or(first, |point| point.at);
    let axis = Axis { from: first, to: end + ((end - first) / 10).max(TimeDelta::seconds(10)) };
    let steps: String = spread
        .curve
        .iter()
        .map(|point| format!("H{:.2}V{:.2}", axis.percent(point.at), 100.0 - point.nodes as f64 / due as f64 * 100.0))
        .collect();
    let around = link(
        "/timeline",
        &[
            ("from", &instant(first - TimeDelta::minutes(30))),
            ("to", &instant(axis.to.min(first + TimeDelta::hours(12)) + TimeDelta::minutes(30))),
        ],
    );
    let title = format!("{} in {}", short_version(&spread.code.version), spread.code.environment);
    let row = |node: &Node| {
        view! { <tr><td class="wide">{node_link(&node.name)}</td><td>{badge(node.state)}</td><td>{role_link(node.role.clone())}</td><td class="code">{or_dash(node.code_version.as_deref().map(short_version))}</td><td class="end">{or_dash(node.last_run_at.map(ago))}</td></tr> }.into_any()
    };
    let nodes = spread.listed.as_ref().filter(|nodes| nodes.total > 0).map(|nodes| {
        let headings = ["Node", "State", "Role", "Last good run on", ">Last run"];
        let list = (table(&headings, nodes.items.iter().map(row).collect()), pager(nodes));
        let predicate = match listed {
            CodeNodes::Ran => "ran it",
            CodeNodes::Reached => "had a good run of it",
            CodeNodes::Failed => "failed on it",
            CodeNodes::Current => "still on it",
            CodeNodes::Passed => "skipped it",
            CodeNodes::Lagging => "lagging",
        };
        let as_nodes = nodes_link(&selector_of(nodes.items.iter().map(|node| &node.name)));
        view! { <Card title=format!("{} {predicate}", count(nodes.total, "node")) more=("List these nodes", as_nodes)>{list}</Card> }
    });
    view! {
        {failures}
        <Card title more=("On the timeline", around)>
            {summary}
            <div class="curve">
                <small class="quiet">{format!("All {}", count(due, "node"))}</small>
                <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="The share of nodes that had reached it, over time"><path d=format!("M0 100{steps}H100V100z") /></svg>
                {axis.ticks()}
            </div>
        </Card>
        {nodes}
    }
    .into_any()
}
