//! One job's output. The script appends to it while the job prints.

use thenward_model::executions::execution::{ExecutionId, JobId};

use crate::pages::prelude::*;

pub async fn render(visit: &Visit, execution: ExecutionId, id: JobId) -> Result<Markup> {
    let output = visit.services.executions.plain_job_output(&visit.actor, execution, id, 0).await?;
    let job = visit.services.executions.job(&visit.actor, execution, id).await?;
    let source = (!output.complete).then(|| format!("/api/v1/executions/{execution}/jobs/{id}/output"));
    let text = match (output.text.as_str(), output.complete) {
        ("", true) => "The job printed nothing.",
        ("", false) => "Nothing yet…",
        (text, _) => text,
    };
    Ok(html! {
        section.output aria-label="Job output" data-key={ "output " (id) } {
            header {
                h2 {
                    "Output of " (job.action) " on " (job.node)
                    span.quiet { " in “" (job.step) "”" }
                }
                a href=(visit.same_page_with(&[("job", "")])) data-noscroll { "Close" }
            }
            // A browser drops the first line break of a `pre`, which must not be the output's own.
            pre tabindex="0" data-output=[source] data-next=(output.next) data-key=(id) data-keep
                data-empty[output.text.is_empty()] { "\n" (text) }
        }
    })
}
