//! Reads all that a server gives out: each route of `routes.txt`, the pages that those link to, and the database.

use std::collections::BTreeSet;

use futures_util::TryStreamExt;
use reqwest::Method;
use serde_json::Value;
use thenward_store::{Location, Param, Store};

use crate::harness::{Client, Site};

/// Each place that was read, with its text.
pub type Found = Vec<(String, String)>;

const FACTS: [&str; 6] = ["motd", "db_password", "ec2_metadata", "ec2_userdata", "mysql", "boot"];
const ENTITIES: [&str; 11] = [
    "nodes",
    "facts",
    "fact_contents",
    "factsets",
    "inventory",
    "catalogs",
    "resources",
    "edges",
    "reports",
    "events",
    "package_inventory",
];

/// The paths of the operator listener that can be read, for every record that there is.
pub async fn every_path(admin: &Client) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for route in readable_routes() {
        paths.extend(fill_in(admin, route).await);
    }
    let columns = FACTS.map(|fact| format!("facts.{fact}")).join(",");
    for list in ["/nodes", "/api/v1/nodes", "/api/v1/nodes.csv"] {
        paths.insert(format!("{list}?columns={columns}"));
    }
    for fact in FACTS {
        paths.extend([format!("/facts?path={fact}"), format!("/api/v1/completions?q=facts.{fact} = ")]);
    }
    for list in ["/search?q=marked", "/api/v1/search?q=marked", "/api/v1/events?limit=1000"] {
        paths.insert(list.into());
    }
    for entity in ENTITIES {
        paths.extend(["/query", "/api/v1/query.csv"].map(|route| format!("{route}?query={entity} {{}}")));
    }
    paths.insert("/nodes/web1/compare?with=db1".into());
    for page in paths.clone().iter().filter(|path| !path.starts_with("/api/")) {
        paths.extend(views_of(page, &text_of(admin, page).await));
    }
    paths
}

fn readable_routes() -> impl Iterator<Item = &'static str> {
    let routes = include_str!("../../../../src/listeners/routes.txt");
    let lines = routes.lines().take_while(|line| !line.starts_with("[fleet"));
    let readable = lines.filter_map(|line| line.split_once(' ')).filter(|(methods, _)| methods.contains("GET"));
    readable.filter_map(|(_, rest)| rest.split(' ').next())
}

/// Replaces each `{…}` of a route with each record of the list that stands before it.
async fn fill_in(admin: &Client, route: &str) -> Vec<String> {
    let mut paths = vec![String::new()];
    for segment in route.split('/').skip(1) {
        let mut longer = Vec::new();
        for path in paths {
            let values = match segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
                Some("path") => FACTS.map(str::to_owned).into(),
                Some("other") => vec!["db1".into(), "web1".into()],
                Some(field) => keys_in_list(admin, &path, field).await,
                None => vec![segment.to_owned()],
            };
            longer.extend(values.into_iter().map(|value| format!("{path}/{value}")));
        }
        paths = longer;
    }
    paths
}

/// The keys of a list's records. Of records that have a type, such as events, one stands for each type.
async fn keys_in_list(admin: &Client, list: &str, field: &str) -> Vec<String> {
    let list = admin.get(&format!("/api/v1{}?limit=1000", list.trim_start_matches("/api/v1"))).await.1;
    let mut types = BTreeSet::new();
    let items = list["items"].as_array().into_iter().flatten();
    let items = items.filter(|item| item["type"].as_str().is_none_or(|kind| types.insert(kind.to_owned())));
    let keys = items.filter_map(|item| item.get(field).or(item.get("id")));
    let keys: Vec<_> = keys.map(|key| key.as_str().map_or(key.to_string(), str::to_owned)).collect();
    if keys.is_empty() { vec!["1".into()] } else { keys }
}

/// The links of a page to itself with another query, such as its tabs. One link stands for all with the same keys.
fn views_of(page: &str, html: &str) -> Vec<String> {
    let links = html.split("href=\"").skip(1).filter_map(|rest| rest.split('"').next());
    let links = links.filter(|link| link.strip_prefix(page).is_some_and(|rest| rest.starts_with('?')));
    let shape = |link: &str| {
        let pairs = link.split(['?', '&']);
        let keys = pairs.map(|pair| if pair.starts_with("tab=") { pair } else { pair.split('=').next().unwrap() });
        keys.collect::<String>()
    };
    let mut shapes = BTreeSet::new();
    links.map(|link| link.replace("&amp;", "&")).filter(|link| shapes.insert(shape(link))).collect()
}

async fn text_of(client: &Client, path: &str) -> String {
    let response = client.request(Method::GET, path).send().await.unwrap();
    assert_ne!(response.status(), 500, "{path}");
    response.text().await.unwrap()
}

/// Reads the paths, and the stream of events from its start.
pub async fn operator_listener(client: &Client, paths: &BTreeSet<String>) -> Found {
    let mut found = vec![("the stream".to_owned(), stream(client).await)];
    for path in paths {
        found.push((path.clone(), text_of(client, path).await));
    }
    found
}

async fn stream(client: &Client) -> String {
    let newest = client.get("events?newest=true&limit=1").await.1;
    let Some(last) = newest["items"][0]["id"].as_i64() else { return String::new() };
    let opening = client.request(Method::GET, "events?after=0").header("accept", "text/event-stream");
    let mut response = opening.send().await.unwrap();
    let mut text = String::new();
    while !text.contains(&format!("id: {last}\n")) {
        text += &String::from_utf8_lossy(&response.chunk().await.unwrap().unwrap());
    }
    text
}

/// Reads the certificates and the requests that have secrets planted in them, with their PEM decoded.
pub async fn public_ca(client: &Client) -> Found {
    use base64::Engine;
    let mut found = Found::new();
    for route in ["certificate/signed", "certificate_request/waiting", "certificate_statuses/any"] {
        let text = text_of(client, &format!("/puppet-ca/v1/{route}")).await;
        let base64: String = text.lines().filter(|line| !line.starts_with('-')).collect();
        let der = base64::engine::general_purpose::STANDARD.decode(base64).unwrap_or_default();
        found.push((route.into(), text + &String::from_utf8_lossy(&der)));
    }
    found
}

/// Reads what a compiler may: PuppetDB's entities, the classifier and the CA.
pub async fn fleet_listener(site: &Site) -> Found {
    let compiler = site.compiler();
    let mut found = public_ca(&compiler).await;
    for entity in ENTITIES {
        found.push((entity.into(), compiler.pql(&format!("{entity} {{}}")).await.to_string()));
    }
    found.push(("the classifier".into(), text_of(&compiler, "/classifier/v1/web1").await));
    found
}

pub async fn open_store(site: &Site) -> Store {
    let location = match &site.database_url {
        Some(url) => Location::from_url(url).unwrap(),
        None => Location::in_folder(&site.path("data")),
    };
    Store::open(&location).await.unwrap()
}

/// Reads each column of each table, and decompresses what is compressed. A column's values are joined with nothing
/// between them, so that a secret which is split between two pieces of output is found too.
pub async fn database(site: &Site) -> Found {
    let mut snapshot = open_store(site).await.snapshot().await.unwrap();
    let mut found = Found::new();
    for table in snapshot.tables().await.unwrap() {
        let rows: Vec<_> = snapshot.rows(&table).try_collect().await.unwrap();
        for (position, (column, _)) in table.columns.iter().enumerate() {
            let text = rows.iter().map(|row| cell_text(&row[position])).collect();
            found.push((format!("{}.{column}", table.name), text));
        }
    }
    found
}

fn cell_text(cell: &Param) -> String {
    match cell {
        Param::Text(Some(text)) => text.clone(),
        Param::Bytes(Some(bytes)) => {
            let bytes = zstd::decode_all(bytes.as_slice()).unwrap_or_else(|_| bytes.clone());
            match serde_json::from_slice(&bytes) {
                Ok(Value::String(text)) => text,
                _ => String::from_utf8_lossy(&bytes).into_owned(),
            }
        }
        _ => String::new(),
    }
}
