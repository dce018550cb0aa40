//! Each parser that we have written, with whatever reads its result next. None may panic, hang or contradict itself.
//!
//! `seeds/` has a folder of good inputs for each. The tests break those at random, and `scripts/fuzz` gives them to libFuzzer.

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

pub struct Target {
    pub name: &'static str,
    /// Answers whether the input was accepted.
    pub feed: fn(&[u8]) -> bool,
}

pub const TARGETS: [Target; 10] = [
    Target { name: "agent-message", feed: agent_message },
    Target {
        name: "chef",
        feed: |input| chef::read(input, Default::default()).is_ok() | chef::sender(input).is_some(),
    },
    Target { name: "command", feed: command },
    Target { name: "notice", feed: |input| notice::read(input).is_ok() | !nagios::read(&text(input)).1.is_empty() },
    Target { name: "query", feed: query },
    Target { name: "report", feed: |input| puppet_report::parse(input).is_ok() & puppet_report::upload(input).is_ok() },
    Target { name: "role", feed: role },
    Target { name: "selector", feed: selector },
    Target { name: "user-data", feed: |input| user_data::read(input).is_ok_and(|facts| !facts.is_empty()) },
    Target { name: "workflow", feed: workflow },
];

fn text(input: &[u8]) -> String {
    String::from_utf8_lossy(input).into_owned()
}

fn sample() -> Value {
    json!({ "os": { "family": "Debian", "disks": ["sda", 1.5, null] }, "cores": 4, "a.b": true })
}

fn agent_message(input: &[u8]) -> bool {
    let Ok(message) = serde_json::from_slice::<FromAgent>(input) else { return false };
    let said = json!(message);
    if let FromAgent::Hello(hello) = message {
        facts(&Value::from(hello.facts).to_string());
    }
    said["type"].is_string()
}

fn command(input: &[u8]) -> bool {
    let commands = [Command::ReplaceFacts, Command::ReplaceCatalog, Command::StoreReport];
    commands.into_iter().filter_map(|command| command.read(input).ok()).any(|submission| match submission.content {
        Content::Facts(json) => {
            facts(&json);
            true
        }
        Content::Catalog(catalog) => catalog.graph.is_some_and(|graph| {
            let Ok(parts) = graph.parts() else { return false };
            for part in parts {
                serde_json::from_str::<thenward_model::fleet::catalog::Resource>(part.json)
                    .expect("what is stored can be read");
            }
            true
        }),
        _ => true,
    })
}

fn facts(json: &str) {
    let facts = Facts::skim(json).expect("what is stored can be read");
    let earlier = sample().to_string();
    facts.changes_since(&Facts::skim(&earlier).unwrap_or_default());
    thenward_model::fleet::facts::each_leaf(&facts.to_object(), &mut |_, _| {});
}

/// In PQL, or in the JSON form.
fn query(input: &[u8]) -> bool {
    let Some(ast) = serde_json::from_slice(input).ok().or_else(|| thenward_query::pql::parse(&text(input)).ok()) else {
        return false;
    };
    let is_collector = Collector::recognise(&ast).is_some();
    let Ok(query) = Query::read(None, Some(&ast)) else { return is_collector };
    let mut answer = Answer::new(&query);
    let mut row = Row::for_query(&query);
    query.fact_paths();
    for value in [sample(), json!(null), json!("a"), json!(2), json!(["os", 1])] {
        query.fields().iter().for_each(|field| row.set(field.name, || value.clone()));
        answer.offer(&row).ok();
    }
    answer.finish().into_objects().count();
    true
}

fn role(input: &[u8]) -> bool {
    let Ok(value) = yaml::read(&text(input)) else { return false };
    assert_eq!(yaml::read(&yaml::write(&value)), Ok(value), "what is exported is imported unchanged");
    true
}

fn selector(input: &[u8]) -> bool {
    let typed = text(input);
    if let Some(selector::Wanted::Field { start } | selector::Wanted::Value { start, .. }) = selector::wanted(&typed) {
        assert!(typed.is_char_boundary(start));
    }
    let (Ok(selector), facts) = (Selector::parse(&typed), sample()) else { return false };
    selector.matches_named("web1", &|position| selector.fact_paths()[position].find(facts.as_object()?));
    for path in selector.fact_paths() {
        assert_eq!(selector::FactPath::parse(&format!("facts.{path}")).as_ref(), Some(path));
    }
    true
}

fn workflow(input: &[u8]) -> bool {
    let (Ok(source), library) = (checker::decode(input), Library::default()) else { return false };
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
