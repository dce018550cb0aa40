//! Prints what an execution's nodes said, grouped where it is the same.

use thenward_model::core::text::{count, some_of};
use thenward_model::executions::execution::{ExecutionId, JobOutput, TurnState};
use thenward_model::executions::outcome::OutcomeGroup;

use super::client::Client;
use super::output::{Format, printable};

pub async fn print_all(client: &Client, id: ExecutionId, format: Format) -> anyhow::Result<()> {
    let mut groups: Vec<OutcomeGroup> = client.get_all(&format!("executions/{id}/outcomes"), &()).await?;
    for group in groups.iter_mut().filter(|group| group.is_cut) {
        group.output.clear();
        group.is_cut = false;
        for job in &group.jobs {
            let path = format!("executions/{}/jobs/{job}/output?plain=true", group.execution);
            group.output += &client.get::<JobOutput>(&path).await?.text;
        }
    }
    let has_several_steps = groups.iter().any(|group| group.step != groups[0].step);
    format.print(&groups, || groups.iter().map(|group| describe(group, has_several_steps)).collect())
}

fn describe(group: &OutcomeGroup, with_step: bool) -> String {
    let step = if with_step { format!("{}: ", group.step) } else { String::new() };
    let state = group.state.to_string().replace('_', " ");
    let exit_code = group.exit_code.filter(|code| *code != 0);
    let exit = exit_code.map(|code| format!(" with exit code {code}")).unwrap_or_default();
    // Every node that needs attention is named.
    let names = if group.state == TurnState::Succeeded { some_of(&group.nodes) } else { group.nodes.join(", ") };
    let mut text = printable(&format!("== {step}{} {state}{exit}: {names}", count(group.nodes.len(), "node"))) + "\n";
    let repeats_exit_code = |reason: &&String| exit_code.is_some_and(|code| reason.ends_with(&format!(" with {code}")));
    if let Some(reason) = group.reason.as_ref().filter(|reason| !repeats_exit_code(reason)) {
        text += &format!("== {}\n", printable(reason));
    }
    // The server has taken terminal escapes out of the output.
    text += &group.output;
    if !text.ends_with('\n') {
        text.push('\n');
    }
    text
}
