//! Writes an impact as Markdown. Whatever comes from a catalog or a node stays inside code spans and blocks.

use thenward_model::changes::difference::{ParameterChange, ResourceChange};
use thenward_model::changes::impact::{Impact, ImpactGroup};
use thenward_model::core::text::{count, some_of};

use crate::cli::output::{printable, printable_lines};

/// GitHub takes a comment of at most 65,536 characters.
const MAX_BYTES: usize = 60_000;
const MAX_CHANGES_LISTED: usize = 50;

/// `page` is the address of the impact's page. Values and diffs are written only `with_values`.
pub fn write(impact: &Impact, page: &str, with_values: bool) -> String {
    let counts = &impact.counts;
    let mut text = format!("## Impact of {}\n\n{}. [Details]({page})\n", span(&impact.environment), counts.describe());
    if impact.is_sample {
        text +=
            "\nThis is a sample: one node was compiled for each set of similar nodes. `--all` compiles every node.\n";
    }
    if counts.without_facts > 0 {
        text += &format!(
            "\nPuppet has sent no facts for {}, which are left out.\n",
            count(counts.without_facts, "other node")
        );
    }
    for (position, group) in impact.groups.iter().enumerate() {
        let sections = [with_values, false].map(|with_values| section(group, with_values));
        let Some(fitting) = sections.iter().find(|section| text.len() + section.len() <= MAX_BYTES) else {
            return text + &format!("\nThe page has {}.\n", count(impact.groups.len() - position, "more group"));
        };
        text += fitting;
    }
    text
}

fn section(ImpactGroup { nodes, effect, .. }: &ImpactGroup, with_values: bool) -> String {
    let title = match effect.error.as_ref().or(effect.own_error.as_ref()) {
        None if effect.is_change() && !effect.is_failure() => "the catalog changes".to_owned(),
        _ => effect.describe(),
    };
    let mut text = format!("\n### {}: {title}\n\n{}\n\n", count(nodes.len(), "node"), spans(nodes));
    if let Some(error) = effect.error.as_ref().or(effect.own_error.as_ref()) {
        text += &block("text", error, "");
    }
    for change in effect.changes.iter().take(MAX_CHANGES_LISTED) {
        text += &change_item(change, with_values);
    }
    let unlisted = effect.changes.len().saturating_sub(MAX_CHANGES_LISTED) as u64 + effect.omitted_changes;
    if unlisted > 0 {
        text += &format!("- and {unlisted} more\n");
    }
    let lists = [
        ("The source is missing for", &effect.missing_sources),
        ("Restarts", &effect.restarts),
        ("Changed exports are collected by", &effect.collectors),
    ];
    for (label, names) in lists {
        if !names.is_empty() {
            text += &format!("- **{label}** {}\n", spans(names));
        }
    }
    text.trim_end().to_owned() + "\n"
}

fn change_item(change: &ResourceChange, with_values: bool) -> String {
    let names: Vec<_> = change.parameters.iter().map(|parameter| parameter.name.clone()).collect();
    let mut text = format!("- {} is {}", span(&change.resource), change.change);
    if let Some(noise) = change.noise {
        return text + &format!(" (noise: {})\n", noise.describe());
    }
    if !with_values {
        return text + &if names.is_empty() { "\n".to_owned() } else { format!(": {}\n", spans(&names)) };
    }
    text += "\n";
    for ParameterChange { name, before, after, diff, sensitive } in &change.parameters {
        let [before, after] = [before, after].map(|value| value.as_deref().map_or("not set".into(), span));
        text += &match diff {
            _ if *sensitive => format!("  - {}: sensitive, and differs\n", span(name)),
            Some(diff) => format!("  - {}\n{}", span(name), block("diff", diff, "    ")),
            None => format!("  - {}: {before} → {after}\n", span(name)),
        };
    }
    text
}

fn spans(texts: &[String]) -> String {
    some_of(&Vec::from_iter(texts.iter().map(|text| span(text))))
}

fn span(text: &str) -> String {
    let fence = fence_for(text, 1);
    let padding = if text.is_empty() || text.contains('`') { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", printable(text))
}

fn block(language: &str, text: &str, indent: &str) -> String {
    let fence = fence_for(text, 3);
    let lines: String = printable_lines(text).lines().map(|line| format!("{indent}{line}\n")).collect();
    format!("{indent}{fence}{language}\n{lines}{indent}{fence}\n")
}

/// A run of backticks that is longer than any in the text, and so cannot be closed from inside.
fn fence_for(text: &str, at_least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(at_least.max(longest + 1))
}

#[cfg(test)]
mod tests {
    use super::{block, span};

    #[test]
    fn text_cannot_leave_its_span_or_its_block() {
        assert_eq!(span("a` @all\n# b"), "`` a` @all # b ``");
        assert_eq!(block("diff", "+```\n<b>", " "), " ````diff\n +```\n <b>\n ````\n");
    }
}
