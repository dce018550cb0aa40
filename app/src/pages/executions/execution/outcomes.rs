//! An execution's nodes, grouped by their output, with the differences from the commonest output marked.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};
use thenward_model::executions::execution::{Execution, StepProgress};
use thenward_model::executions::outcome::OutcomeGroup;
use thenward_services::OutcomeFilter;

use super::result_table;
use crate::pages::prelude::*;

const PAGE_SIZE: u32 = 10;
/// The query parameter with this card's place in its list. `cursor` is that of the nodes below it.
pub const CURSOR: &str = "results";
const NODES_SHOWN: usize = 8;
const DIFF_TIMEOUT: Duration = Duration::from_millis(20);
/// Below this share of common words, two outputs are not versions of one text, and marks would only be noise.
const MIN_SIMILARITY: f32 = 0.4;

/// Renders the results of the chosen step, or else of the one that most needs reading.
pub async fn render(visit: &Visit, execution: &Execution) -> Result<Markup> {
    let Some(step) = step_to_show(visit, execution) else { return Ok(html! {}) };
    let filter = OutcomeFilter { step: Some(&step.name), state: visit.query.parse("state")? };
    let is_table = visit.query.exact("view") == "table";
    let (body, has_json) = if is_table {
        (result_table::render(visit, execution.id, filter).await?, true)
    } else {
        render_groups(visit, execution, filter).await?
    };
    let view_tab = |view: &str, label: &str, is_current: bool| {
        html! {
            a href=(visit.same_page_with(&[("view", view), (CURSOR, "")])) data-noscroll
                aria-current=[is_current.then_some("true")] { (label) }
        }
    };
    Ok(html! {
        section.card.outcomes #results aria-label="Results" data-key="outcomes" {
            header {
                h2 { "Results" @if execution.steps.len() > 1 { " of “" (step.name) "”" } }
                span.counts {
                    @for (state, nodes) in tally_counts(step.nodes).filter(|(_, nodes)| *nodes > 0) {
                        a href=(visit.here_with(&[("step", &step.name), ("state", state.into()), (CURSOR, "")]))
                            data-noscroll { (mark(state)) " " (nodes) " " (state.label()) }
                    }
                }
                div.actions {
                    @if filter.state.is_some() {
                        a href=(visit.here_with(&[("state", ""), (CURSOR, "")])) data-noscroll { "Show every state" }
                    }
                    @if has_json {
                        div.tabs { (view_tab("", "Grouped", !is_table)) (view_tab("table", "Table", is_table)) }
                    }
                    a.button.plain href={ "/api/v1/executions/" (execution.id) "/outcomes.csv" } download {
                        "Output as CSV"
                    }
                }
            }
            (body)
        }
    })
}

/// Renders links to the first and the next page of this card's list.
pub fn pager<T>(visit: &Visit, list: &List<T>, noun: &str) -> Markup {
    let is_first = visit.query.get(CURSOR).is_none();
    let address = |cursor: &str| visit.same_page_with(&[(CURSOR, cursor)]) + "#results";
    html! {
        @if !is_first || list.next.is_some() {
            footer.pager {
                span { (list.items.len()) " of " (count(list.total, noun)) }
                @if !is_first { a.button href=(address("")) { "First " (noun) "s" } }
                @if let Some(next) = &list.next { a.button href=(address(next)) { "More " (noun) "s" } }
            }
        }
    }
}

fn step_to_show<'a>(visit: &Visit, execution: &'a Execution) -> Option<&'a StepProgress> {
    let with_nodes = execution.steps.iter().filter(|step| step.nodes.total() > 0);
    match visit.query.get("step") {
        Some(chosen) => with_nodes.into_iter().find(|step| step.name == chosen),
        None => with_nodes.max_by_key(|step| (step.nodes.failed > 0, step.started_at)),
    }
}

/// The answer also says whether any group has a JSON result.
async fn render_groups(visit: &Visit, execution: &Execution, filter: OutcomeFilter<'_>) -> Result<(Markup, bool)> {
    let executions = &visit.services.executions;
    let paging = Paging { limit: Some(PAGE_SIZE), cursor: visit.query.owned(CURSOR) };
    let groups = executions.outcomes(&visit.actor, execution.id, filter, &paging).await?;
    let commonest = groups.items.iter().find(|group| !group.output.is_empty());
    let markup = html! {
        div data-rows {
            @for group in &groups.items {
                (render_group(visit, group, commonest.filter(|first| first.nodes != group.nodes)))
            }
        }
        @if groups.items.is_empty() { (empty("No results here", "No node of this step has that state.")) }
        (pager(visit, &groups, "result"))
    };
    Ok((markup, groups.items.iter().any(|group| group.result.is_some())))
}

fn render_group(visit: &Visit, group: &OutcomeGroup, commonest: Option<&OutcomeGroup>) -> Markup {
    let (first, rest) = group.nodes.split_at(group.nodes.len().min(NODES_SHOWN));
    let nodes = count(group.nodes.len(), "node");
    html! {
        article.outcome aria-label={ (nodes) " " (group.state.label()) } data-key=(group.nodes[0]) {
            p {
                (badge(group.state)) " " b { (nodes) }
                @if let Some(code) = group.exit_code { " " span.quiet { "exit code " (code) } }
                @if let Some(reason) = group.reason.as_ref().filter(|reason| !repeats_exit_code(reason, group)) {
                    span.cause { (reason) }
                }
            }
            p.chips { @for name in first { a href=(node_path(name)) { (name) } } }
            @if !rest.is_empty() {
                details data-key="more" { summary { "and " (rest.len()) " more" } p { (rest.join(", ")) } }
            }
            @if !group.output.is_empty() {
                (marked_output(&group.output, commonest))
            } @else if !group.jobs.is_empty() {
                p.quiet { "No output." }
            }
            @if let Some(job) = group.jobs.last().filter(|_| group.is_cut) {
                p.quiet {
                    "This output is truncated. "
                    a href=(visit.same_page_with(&[("job", &job.to_string())])) { "Show all of it from " (first[0]) }
                }
            }
        }
    }
}

fn repeats_exit_code(reason: &str, group: &OutcomeGroup) -> bool {
    group.exit_code.is_some_and(|code| reason.ends_with(&format!(" exited with {code}")))
}

/// Marks the words that the commonest output does not have.
fn marked_output(output: &str, commonest: Option<&OutcomeGroup>) -> Markup {
    let diff =
        commonest.map(|other| (other, TextDiff::configure().timeout(DIFF_TIMEOUT).diff_words(&*other.output, output)));
    // A browser drops the first line break of a `pre`, which must not be the output's own.
    let Some((other, diff)) = diff.filter(|(_, diff)| (MIN_SIMILARITY..1.0).contains(&diff.ratio())) else {
        return html! { pre tabindex="0" { "\n" (output) } };
    };
    let shown = diff.iter_all_changes().filter(|change| change.tag() != ChangeTag::Delete);
    let words: Vec<_> = shown.map(|change| (change.value(), change.tag() == ChangeTag::Insert)).collect();
    // A space between two new words is marked too, so that they read as one passage.
    let is_marked = |position: usize| match words[position] {
        (" ", _) => position > 0 && words[position - 1].1 && words.get(position + 1).is_some_and(|next| next.1),
        (word, is_new) => is_new && !word.trim().is_empty(),
    };
    let marked: Vec<_> = words.iter().enumerate().map(|(position, (word, _))| (*word, is_marked(position))).collect();
    let missing_lines = other.output.lines().count().saturating_sub(output.lines().count());
    let legend = format!("Differs from the output of {}", other.nodes[0]);
    html! {
        pre tabindex="0" {
            "\n"
            @for passage in marked.chunk_by(|one, next| one.1 == next.1) {
                @let text: String = passage.iter().map(|(word, _)| *word).collect();
                @if passage[0].1 { mark title=(legend) { (text) } } @else { (text) }
            }
        }
        @if missing_lines > 0 {
            small.quiet { "The output of " (other.nodes[0]) " has " (count(missing_lines, "more line")) "." }
        }
    }
}
