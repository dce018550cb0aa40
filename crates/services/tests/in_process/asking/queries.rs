//! A person's query is answered within their rights, also through counts, subqueries and conditions.

use futures_util::TryStreamExt;
use serde_json::{Value, json};
use thenward_core::{Actor, Error, Precondition, Result};
use thenward_model::core::list::Paging;
use thenward_model::core::rights::Access;
use thenward_model::fleet::query::QueryText;
use thenward_query::Entity;

use super::{add_fleet, user};
use crate::harness::{ADMIN, Site};

on_both_databases!(
    a_limited_user_finds_no_trace_of_another_node,
    a_viewer_can_neither_read_nor_test_a_secret,
    the_pages_of_a_table_and_its_csv_have_each_row_once,
);

async fn ask(site: &Site, actor: &Actor, query: impl Into<Value>) -> Result<Value> {
    let chunks = site.services.queries.answer(actor, query.into()).await?;
    Ok(serde_json::from_slice(&chunks.try_concat().await?).unwrap())
}

/// The text of every row of every entity.
async fn everything(site: &Site, actor: &Actor) -> String {
    let mut text = String::new();
    for entity in <Entity as strum::VariantArray>::VARIANTS {
        text += &ask(site, actor, format!("{entity} {{}}")).await.unwrap().to_string();
    }
    text
}

async fn a_limited_user_finds_no_trace_of_another_node(site: Site) {
    add_fleet(&site).await;
    let of_web = user(Access::Operator, Some("name ~ '^web'"));
    let (all, own) = (everything(&site, ADMIN).await, everything(&site, &of_web).await);
    for trace in ["db1", "only-on-db", "Profile::Db"] {
        assert!(all.contains(trace) && !own.contains(trace), "{trace}");
    }
    assert!(own.contains("motd of web1"));

    assert_eq!(ask(&site, &of_web, "nodes[count()] {}").await.unwrap(), json!([{ "count": 2 }]));
    let by_subquery = "environments { resources { title = 'Profile::Db' } }";
    assert_eq!(ask(&site, ADMIN, by_subquery).await.unwrap(), json!([{ "name": "production" }]));
    assert_eq!(ask(&site, &of_web, by_subquery).await.unwrap(), json!([]));
}

async fn a_viewer_can_neither_read_nor_test_a_secret(site: Site) {
    add_fleet(&site).await;
    let viewer = user(Access::Viewer, None);
    let seen = everything(&site, &viewer).await;
    assert!(seen.contains("/etc/motd") && !seen.contains("motd of") && !seen.contains("secret of"));

    for query in [
        json!("resources[parameters.content] {}"),
        json!("resources[count()] { parameters.content ~ '^motd' }"),
        json!("resources[certname] { order by parameters.content }"),
        json!("resources[resource] {}"),
        json!("nodes { resources { parameters.content = 'motd of db1' } }"),
        json!(["from", "resources", ["=", ["parameter", "content"], "motd of db1"]]),
        json!("events { message ~ 'a' }"),
    ] {
        assert!(matches!(ask(&site, &viewer, query.clone()).await, Err(Error::Forbidden(_))), "{query}");
    }
    for query in [
        "inventory[certname] { facts.db_password = 'secret of db1' }",
        "nodes[certname] { facts { name = 'db_password' and value ~ 'db1' } }",
        "fact_contents[certname] { value = 'secret of db1' }",
    ] {
        assert_eq!(ask(&site, ADMIN, query).await.unwrap(), json!([{ "certname": "db1" }]), "{query}");
        assert_eq!(ask(&site, &viewer, query).await.unwrap(), json!([]), "{query}");
    }

    let queries = &site.services.queries;
    for (name, query) in [("all", "nodes {}"), ("guess", "inventory { facts.db_password = 'secret of db1' }")] {
        let text = QueryText { query: query.into() };
        queries.save_query(ADMIN, name, Some(&text), &Precondition::Absent).await.unwrap();
    }
    let offered = queries.saved_queries(&viewer).await.unwrap();
    assert_eq!(Vec::from_iter(offered.into_iter().map(|saved| saved.name)), ["all"]);
}

async fn the_pages_of_a_table_and_its_csv_have_each_row_once(site: Site) {
    add_fleet(&site).await;
    let queries = &site.services.queries;
    let query = "resources[title, certname] { type = 'File' order by title offset 3 limit 3 }";
    let first = queries.table(ADMIN, query, &Paging::first(2)).await.unwrap();
    let second = queries.table(ADMIN, query, &Paging { limit: Some(2), cursor: first.next }).await.unwrap();
    let rows = json!([["/srv/db1", "db1"], ["/srv/web1", "web1"], ["/srv/web2", "web2"]]);
    assert_eq!((json!([first.rows, second.rows].concat()), second.next), (rows, None));

    let csv = queries.answer_csv(ADMIN, query).await.unwrap().try_concat().await.unwrap();
    assert_eq!(String::from_utf8(csv).unwrap(), "title,certname\n/srv/db1,db1\n/srv/web1,web1\n/srv/web2,web2\n");
    let refusal = ask(&site, ADMIN, "nodes { nmae = 'a' }").await.unwrap_err().to_string();
    assert!(refusal.starts_with("In the PQL, at character 9: “nmae” is not a field of nodes"), "{refusal}");
}
