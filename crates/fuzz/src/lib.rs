//! Fuzz targets. Each runs one of Thenward's parsers, and then the code that uses the parser's result. No input may
//! make a target panic, hang or fail one of its checks.
//!
//! `seeds/` has a folder of valid inputs for each target. The tests mutate those at random, and `scripts/fuzz` gives
//! them to libFuzzer. This crate is not shipped.

#[cfg(test)]
mod tests;

use serde_json::{Value, json};
use thenward_model::executions::checker::{self, Library};
use thenward_model::executions::protocol::FromAgent;
use thenward_model::executions::workflow::{Edit, set_at};
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::selector::{self, Selector};
use thenward_query::{Answer, Collector, Query, Row};
use thenward_wire::command::Command;
use thenward_wire::{Content, chef, nagios, notice, puppet_report, user_data, yaml};

/// A parser to fuzz.
pub struct Target {
    /// The target's name, which is also the name of its folder in `seeds/`.
    pub name: &'static str,
    /// Runs the target on one input, and returns whether the input was accepted.
    pub feed: fn(&[u8]) -> bool,
}

pub const TARGETS: [Target; 10] = [
    Target { name: "agent-message", feed: agent_message },
    Target { name: "chef", feed: chef_message },
    Target { name: "command", feed: command },
    Target { name: "notice", feed: notice_or_nagios_output },
    Target { name: "query", feed: query },
    Target { name: "report", feed: report },
    Target { name: "role", feed: role },
    Target { name: "selector", feed: selector },
    Target { name: "user-data", feed: |input| user_data::read(input).is_ok_and(|facts| !facts.is_empty()) },
    Target { name: "workflow", feed: workflow },
];

fn text(input: &[u8]) -> String {
    String::from_utf8_lossy(input).into_owned()
}

/// Returns a small set of facts for selectors and queries to run on.
fn sample_facts() -> Value {
    json!({ "os": { "family": "Debian", "disks": ["sda", 1.5, null] }, "cores": 4, "a.b": true })
}

fn agent_message(input: &[u8]) -> bool {
    let Ok(message) = serde_json::from_slice::<FromAgent>(input) else { return false };
    let serialized = json!(message);
    if let FromAgent::Hello(hello) = message {
        use_facts(&Value::from(hello.facts).to_string());
    }
    serialized["type"].is_string()
}

fn chef_message(input: &[u8]) -> bool {
    let is_message = chef::read(input, Default::default()).is_ok();
    let has_sender = chef::sender(input).is_some();
    is_message || has_sender
}

fn notice_or_nagios_output(input: &[u8]) -> bool {
    let is_notice = notice::read(input).is_ok();
    let (_, metrics) = nagios::read(&text(input));
    is_notice || !metrics.is_empty()
}

fn report(input: &[u8]) -> bool {
    let has_summary = puppet_report::parse(input).is_ok();
    let is_upload = puppet_report::upload(input).is_ok();
    has_summary && is_upload
}

/// Tries the input as the body of each PuppetDB command in turn, until one accepts it.
fn command(input: &[u8]) -> bool {
    let commands = [Command::ReplaceFacts, Command::ReplaceCatalog, Command::StoreReport];
    let mut submissions = commands.into_iter().filter_map(|command| command.read(input).ok());
    submissions.any(|submission| use_content(submission.content))
}

/// Checks that content which would be stored can be read back. Returns whether the content would be stored.
fn use_content(content: Content) -> bool {
    match content {
        Content::Facts { json, .. } => use_facts(&json),
        Content::Catalog(catalog) => {
            let Some(graph) = catalog.graph else { return false };
            let (Ok(resources), Ok(_)) = (graph.read_resources(), graph.read_edges()) else { return false };
            for (position, resource) in resources.iter().enumerate() {
                let Ok(parameters) = resource.read_parameters(position) else { return false };
                let stored = serde_json::Value::from(parameters).to_string();
                serde_json::from_str::<serde_json::Value>(&stored).expect("what is stored can be read");
            }
        }
        Content::Run(_) | Content::Deactivation | Content::CatalogInputs { .. } | Content::Expiration { .. } => {}
    }
    true
}

/// Reads, compares and walks facts that a parser has accepted, as the server would.
fn use_facts(json: &str) {
    let facts = Facts::parse_top_level(json).expect("what is stored can be read");
    let earlier = sample_facts().to_string();
    facts.changes_since(&Facts::parse_top_level(&earlier).unwrap_or_default());
    thenward_model::fleet::facts::for_each_leaf(&facts.to_object(), &mut |_, _| {});
}

/// Reads the input as a query, in the JSON form or in PQL, and runs it on a few rows.
fn query(input: &[u8]) -> bool {
    let Some(ast) = serde_json::from_slice(input).ok().or_else(|| thenward_query::pql::parse(&text(input)).ok()) else {
        return false;
    };
    let is_collector = Collector::recognise(&ast).is_some();
    let Ok(query) = Query::read(None, Some(&ast)) else { return is_collector };
    let mut answer = Answer::new(&query);
    let mut row = Row::for_query(&query);
    query.fact_paths();
    for value in [sample_facts(), json!(null), json!("a"), json!(2), json!(["os", 1])] {
        for field in query.fields() {
            row.set(field.name, || value.clone());
        }
        answer.offer(&row).ok();
    }
    answer.finish().into_objects().count();
    true
}

/// Checks that any YAML which can be imported as a role survives an export and another import.
fn role(input: &[u8]) -> bool {
    let Ok(value) = thenward_model::yaml::read::<serde_json::Value>(&text(input)) else { return false };
    assert_eq!(thenward_model::yaml::read(&yaml::write(&value)), Ok(value), "what is exported is imported unchanged");
    true
}

/// Completes, parses and evaluates a selector, and checks that each of its fact paths can be printed and parsed again.
fn selector(input: &[u8]) -> bool {
    let typed = text(input);
    if let Some(selector::Wanted::Field { start } | selector::Wanted::Value { start, .. }) = selector::wanted(&typed) {
        assert!(typed.is_char_boundary(start));
    }
    let Ok(selector) = Selector::parse(&typed) else { return false };
    let facts = sample_facts();
    selector.matches_named("web1", &|position| selector.fact_paths()[position].find(facts.as_object()?));
    for path in selector.fact_paths() {
        assert_eq!(selector::FactPath::parse(&format!("facts.{path}")).as_ref(), Some(path));
    }
    true
}

/// Runs the workflow checker and, if it finds no problem, edits, renames and removes a step.
fn workflow(input: &[u8]) -> bool {
    let Ok(source) = checker::decode(input) else { return false };
    let library = Library::default();
    let source = checker::normalize(&source);
    let checked = checker::check(&source, None, &library);
    let name = &checked.workflow.name;
    if let Some(step) = checked.lines.keys().next().filter(|_| checked.problems.is_empty()) {
        let path = ["steps", step, "description"].map(str::to_owned);
        let value = json!("new: #text");
        let mut wanted = checker::to_json(&source).expect("it has no problem");
        set_at(&mut wanted, &path, value.clone());
        if let Ok(edited) = checker::edit(&source, name, &library, &Edit::Set { path: path.into(), value }) {
            assert_eq!(checker::to_json(&edited), Ok(wanted), "an edit changes only what it names");
        }
        checker::edit(&source, name, &library, &Edit::Rename { step: step.clone(), to: "other".into() }).ok();
        checker::edit(&source, name, &library, &Edit::Remove { steps: vec![step.clone()] }).ok();
    }
    checked.problems.is_empty()
}
