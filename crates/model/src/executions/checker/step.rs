//! Reads a workflow's `steps`.

use super::library::Nesting;
use super::reader::{Fields, Reader};
use super::{MAX_STEPS, actions, graph, references, rollout};
use crate::core::name::NameKind;
use crate::core::suggest::did_you_mean;
use crate::core::text::shorten;
use crate::executions::workflow::{
    ApprovalPrompt, Call, HttpCall, NodeRemoval, Problem, Provision, Step, When, Work, Workflow,
};
use crate::yaml::Entry;
use crate::yaml::Yaml;

/// The keys that go with every kind of step.
const COMMON: [&str; 2] = ["after", "when"];
/// The keys of each kind of step. A step is of the first kind whose first key it has, and otherwise acts on nodes.
const KINDS: [&[&str]; 8] = [
    APPROVAL_KEYS,
    WAIT_KEYS,
    WORKFLOW_KEYS,
    HTTP_KEYS,
    DECOMMISSION_KEYS,
    DESTROY_KEYS,
    PROVISION_KEYS,
    &rollout::KEYS,
];
const APPROVAL_KEYS: &[&str] = &["approval", "second_person", "or_merged", "timeout"];
const WAIT_KEYS: &[&str] = &["wait"];
const WORKFLOW_KEYS: &[&str] = &["workflow", "with"];
const HTTP_KEYS: &[&str] = &["http", "method", "path", "body", "retries"];
const DECOMMISSION_KEYS: &[&str] = &["decommission", "at_most"];
const DESTROY_KEYS: &[&str] = &["destroy", "at_most"];
const PROVISION_KEYS: &[&str] = &["provision", "role", "environment", "count", "total", "prefix", "within", "overdue"];
const DEFAULT_AT_MOST: u32 = 10;

/// Returns every key that some step may have, in the order in which they are conventionally written.
pub fn keys() -> Vec<&'static str> {
    // The slices leave out `timeout`, `retries` and `at_most`, which come again in a later list.
    let lists = [
        &COMMON[..],
        &APPROVAL_KEYS[..3],
        WAIT_KEYS,
        WORKFLOW_KEYS,
        &HTTP_KEYS[..4],
        &DESTROY_KEYS[..1],
        DECOMMISSION_KEYS,
        PROVISION_KEYS,
        &rollout::KEYS,
    ];
    lists.concat()
}

/// Reads all steps into `workflow`, and then checks their dependencies, selectors and templates.
pub fn read_all(reader: &mut Reader, yaml: &Yaml, workflow: &mut Workflow, nesting: &mut Nesting<'_>) {
    let entries = if yaml.is_null() { Some(Vec::new()) } else { reader.entries(yaml, "“steps”") };
    let Some(entries) = entries else { return };
    if entries.is_empty() {
        return reader.report(yaml.place.problem("A workflow needs at least one step"));
    }
    if let Some(extra) = entries.get(MAX_STEPS) {
        return reader.report(extra.place.problem(format!("A workflow may have at most {MAX_STEPS} steps")));
    }
    let names: Vec<&str> = entries.iter().map(|entry| entry.key).collect();
    workflow.steps = entries.iter().map(|entry| read(reader, entry, &names, nesting)).collect();

    for cycle in graph::cycles(&workflow.steps) {
        let entry = &entries[cycle[0]];
        reader.step = Some(entry.key.to_owned());
        let place = entry.value.get("after").map_or(entry.place, |after| after.place);
        reader.report(place.problem(format!(
            "These steps wait for each other in a cycle: {}",
            graph::describe(&workflow.steps, &cycle)
        )));
    }
    for (position, entry) in entries.iter().enumerate() {
        reader.step = Some(entry.key.to_owned());
        references::check(reader, workflow, position, entry);
        check_merge(reader, workflow, position, entry);
    }
    reader.step = None;
}

/// Reports an approval with `or_merged` that no merge could answer, or should.
fn check_merge(reader: &mut Reader, workflow: &Workflow, step: usize, entry: &Entry<'_>) {
    let Work::Approval(ApprovalPrompt { or_merged: true, second_person, .. }) = workflow.steps[step].work else {
        return;
    };
    let place = entry.value.get("or_merged").map_or(entry.place, |given| given.place);
    let mut earlier = workflow.steps.iter().zip(workflow.ancestors(step)).filter(|(_, is_ancestor)| *is_ancestor);
    if !earlier.any(|(step, _)| step.rollout().is_some_and(|rollout| rollout.pinned_environment().is_some())) {
        reader.report(place.problem("A step with “or_merged” must come after one that has a “pin”"));
    } else if second_person {
        reader
            .report(place.problem("“or_merged” cannot be used with “second_person”, since a merge needs no approver"));
    }
}

/// Reads one step, with defaults in place of whatever is invalid. `names` holds the names of all steps.
fn read(reader: &mut Reader, entry: &Entry<'_>, names: &[&str], nesting: &mut Nesting<'_>) -> Step {
    reader.step = Some(entry.key.to_owned());
    if let Err(error) = NameKind::Step.check(entry.key) {
        reader.report(entry.place.problem(error.to_string()));
    }
    let mut step = Step { name: entry.key.to_owned(), ..Step::default() };
    let Some(mut fields) = reader.fields(entry.value, "A step", &keys()) else { return step };
    fields.place = entry.place;

    step.after = fields.get("after").map(|after| read_after(reader, after, names)).unwrap_or_default();
    step.when = fields.read(reader, "when", Reader::word).unwrap_or_default();
    let has_after = !fields.items("after").is_empty();
    if let Some(when) = fields.get("when")
        && step.when != When::Success
        && !has_after
    {
        reader.report(when.place.problem("A step with “when” needs “after”, to say which steps it follows"));
    }
    let kind = KINDS.into_iter().find(|keys| fields.get(keys[0]).is_some()).unwrap_or(&rollout::KEYS);
    fields.report_keys_outside(reader, &[&COMMON[..], kind].concat(), kind[0]);
    step.work = match kind[0] {
        "approval" => Work::Approval(ApprovalPrompt {
            message: fields.read(reader, "approval", Reader::string).unwrap_or_default(),
            second_person: fields.read(reader, "second_person", Reader::flag).unwrap_or_default(),
            or_merged: fields.read(reader, "or_merged", Reader::flag).unwrap_or_default(),
            timeout: fields.read(reader, "timeout", Reader::duration),
        }),
        "wait" => Work::Wait(fields.read(reader, "wait", Reader::duration).unwrap_or_default()),
        "workflow" => Work::Workflow(Box::new(read_call(reader, &fields, nesting).unwrap_or_default())),
        "http" => Work::Http(Box::new(read_http(reader, &fields))),
        "decommission" => Work::Decommission(read_removal(reader, &fields, "decommission")),
        "destroy" => Work::Destroy(read_removal(reader, &fields, "destroy")),
        "provision" => Work::Provision(Box::new(read_provision(reader, &fields))),
        _ => Work::Nodes(Box::new(rollout::read(reader, &fields))),
    };
    step
}

/// Reads a step's `after`, as indices into `names`.
fn read_after(reader: &mut Reader, yaml: &Yaml, names: &[&str]) -> Vec<usize> {
    let mut after = Vec::new();
    for item in yaml.one_or_many() {
        let Some(name) = reader.text(item, "A step in “after”") else { continue };
        match names.iter().position(|known| *known == name) {
            Some(position) if after.contains(&position) => {}
            Some(position) => after.push(position),
            None if reader.is_full() => break,
            None => reader.report(Problem {
                suggestion: did_you_mean(name, names.iter().copied()),
                ..item.place.problem(format!("There is no step named “{}”", shorten(name, 64)))
            }),
        }
    }
    after
}

fn read_removal(reader: &mut Reader, fields: &Fields<'_>, key: &str) -> NodeRemoval {
    NodeRemoval {
        nodes: fields.read(reader, key, Reader::string).unwrap_or_default(),
        at_most: fields
            .parse(reader, "at_most", "a count of nodes", |text| text.parse().ok())
            .unwrap_or(DEFAULT_AT_MOST),
    }
}

fn read_provision(reader: &mut Reader, fields: &Fields<'_>) -> Provision {
    if fields.get("role").is_none() {
        reader.missing::<()>(fields, "A step that provisions needs a “role”");
    }
    let is_total = fields.get("total").is_some();
    if let Some(count) = fields.get("count").filter(|_| is_total) {
        reader.report(count.place.problem("Give “count”, of new machines, or “total”, and not both"));
    }
    let default = Provision::default();
    let is_label = |text: &&str| !text.is_empty() && crate::machines::machine::host_name_prefix(text) == *text;
    Provision {
        provider: fields.read(reader, "provision", Reader::string).unwrap_or_default(),
        role: fields.read(reader, "role", Reader::string).unwrap_or_default(),
        environment: fields.read(reader, "environment", Reader::string),
        count: fields.read(reader, if is_total { "total" } else { "count" }, Reader::string).unwrap_or(default.count),
        is_total,
        prefix: fields.parse(reader, "prefix", "up to 40 lower-case letters, digits and dashes", |text| {
            Some(text).filter(is_label).map(str::to_owned)
        }),
        within: fields.read(reader, "within", Reader::duration).unwrap_or(default.within),
        overdue: fields.read(reader, "overdue", Reader::word).unwrap_or_default(),
    }
}

fn read_http(reader: &mut Reader, fields: &Fields<'_>) -> HttpCall {
    let destination = "the name of a destination that an admin has set up";
    let named = |name: &str| NameKind::Destination.check(name).ok().map(|()| name.to_owned());
    HttpCall {
        destination: fields.parse(reader, "http", destination, named).unwrap_or_default(),
        method: fields.read(reader, "method", Reader::word).unwrap_or_default(),
        path: fields.read(reader, "path", Reader::string).unwrap_or_default(),
        body: fields.get("body").map(|body| reader.json(body)),
        retries: rollout::read_retries(reader, fields),
    }
}

/// Reads a step that runs another workflow, and checks that workflow too.
fn read_call(reader: &mut Reader, fields: &Fields<'_>, nesting: &mut Nesting<'_>) -> Option<Call> {
    let given = fields.get("workflow")?;
    let (name, version, source) = nesting.include(reader, given)?;
    let checked = super::check_nested(source, Some(name), nesting);
    if let Some(problem) = checked.problems.first() {
        reader.report(given.place.problem(format!("In {name}: {}", problem.message)));
    }
    Some(Call { workflow: checked.workflow, version, parameters: actions::read_with(reader, fields)? })
}
