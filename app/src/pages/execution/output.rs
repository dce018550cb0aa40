//! One job's output, growing as the job prints.

use std::time::Duration;

use thenward_model::executions::execution::{ExecutionId, JobId, JobOutput};

use crate::failure::Result;
use crate::live::every;
use crate::pages::prelude::*;

/// The interval at which output is polled, since new output emits no event.
const OUTPUT_POLL_INTERVAL: Duration = Duration::from_millis(400);
/// The distance from the end, in pixels, within which the pane keeps scrolling to new output.
const AUTOSCROLL_MARGIN_PIXELS: i32 = 40;

#[server(prefix = "/actions", endpoint = "job-output")]
async fn read_output(execution: ExecutionId, job: JobId, from: u64) -> Result<JobOutput> {
    backend().job_output(execution, job, from).await
}

#[component]
pub fn Output(execution: ExecutionId, job: JobId) -> impl IntoView {
    let cursor = query::<String>("cursor").get_untracked().unwrap_or_default();
    let first = Resource::new(|| (), move |()| read_output(execution, job, 0));
    view! {
        <section class="output" aria-label="Job output">
            <header><h2>"Output"</h2> <a href=here_with(&[("job", ""), ("cursor", &cursor)]) data-noscroll>"Close"</a></header>
            {show(first, move |first| follow(execution, job, first))}
        </section>
    }
}

/// Renders a job's output, and polls for more until it is complete.
fn follow(execution: ExecutionId, job: JobId, first: JobOutput) -> AnyView {
    let output = RwSignal::new(first);
    let is_fetching = StoredValue::new(false);
    let element = NodeRef::<leptos::html::Pre>::new();
    let append = move |more: JobOutput| {
        let following = element
            .get_untracked()
            .filter(|pre| pre.scroll_height() - pre.scroll_top() - pre.client_height() < AUTOSCROLL_MARGIN_PIXELS);
        output.update(|output| *output = JobOutput { text: std::mem::take(&mut output.text) + &more.text, ..more });
        request_animation_frame(move || following.iter().for_each(|pre| pre.set_scroll_top(pre.scroll_height())));
    };
    let ask = move || {
        let JobOutput { next, complete, .. } = *output.read_untracked();
        if complete || is_fetching.get_value() {
            return;
        }
        is_fetching.set_value(true);
        leptos::task::spawn_local(async move {
            let answer = read_output(execution, job, next).await;
            if let (None, Ok(more)) = (is_fetching.try_set_value(false), answer) {
                append(more);
            }
        });
    };
    Effect::new(move || every(OUTPUT_POLL_INTERVAL, ask));
    let text = move || match &*output.read() {
        JobOutput { text, complete: true, .. } if text.is_empty() => "The job printed nothing.".to_owned(),
        JobOutput { text, .. } if text.is_empty() => "Nothing yet…".to_owned(),
        JobOutput { text, .. } => text.clone(),
    };
    view! { <pre node_ref=element tabindex="0">{text}</pre> }.into_any()
}
