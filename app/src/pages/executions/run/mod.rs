//! `/workflows/{name}/run`: a workflow's parameters, and a preview of exactly what starting it would touch.

mod choices;
mod form;
mod preview;

use thenward_model::executions::start::{Preview, Start};
use thenward_model::executions::workflow::{Parameter, ParameterKind};
use thenward_services::secret;

pub use self::choices::Choices;
use self::choices::field_name;
use crate::pages::prelude::*;

/// The longest address that the choices may make. Servers and proxies refuse longer ones.
const MAX_ADDRESS_BYTES: usize = 60_000;

/// The button that submitted the form. `Freeze` starts the workflow on exactly the nodes that were previewed.
#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
enum Intent {
    Preview,
    Start,
    Freeze,
}

pub fn add_routes(routes: &mut Routes) {
    routes.page("/workflows/{name}/run", page);
    routes.action("run-workflow", run_workflow);
}

async fn page(visit: &Visit) -> Result<Page> {
    let name = visit.parts.exact("name");
    let (version, parameters) = visit.services.previews.parameters(&visit.actor, name).await?;
    let choices = Choices::from_query(&parameters, &visit.query);
    let preview = visit.services.previews.preview(&visit.actor, name, &choices.to_start(&parameters)).await;
    // The preview is outside the form, so that it is brought up to date while the form keeps what was typed.
    let content = html! {
        div.columns.narrow-first.run {
            div { (form::render(visit, name, &parameters, &choices)) }
            div { (visit.show(preview, |preview| preview::render(visit, &preview, &choices.address(name)))) }
        }
    };
    let links = html! {
        div.actions {
            a.button.plain href=(link("/executions", &[("workflow", name)])) { "Executions" }
            // A built-in workflow has the version 0, and no file to open.
            @if version > 0 { a.button href=(workflow_path(name)) { "Open the editor" } }
        }
    };
    Ok(Page::new(format!("Run {name}"), content).within("Workflows", "/workflows").beside_heading(links).still())
}

/// Shows the preview for the form's choices, or starts what was previewed and goes to its execution.
async fn run_workflow(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.exact("name");
    let intent = form.parse("intent")?.unwrap_or(Intent::Preview);
    if intent != Intent::Preview {
        visit.actor.require_for(Permission::Run, name)?;
    }
    let (_, parameters) = visit.services.previews.parameters(&visit.actor, name).await?;
    let choices = Choices::from_form(&parameters, &form);
    let address = choices.address(name);
    if address.len() > MAX_ADDRESS_BYTES {
        return Err(Failure::invalid("These values are too long for this page. Start it with “thenward run”"));
    }
    if intent == Intent::Preview {
        return Ok(Answer::show(address));
    }

    let mut start = choices.to_start(&parameters);
    let preview = confirm_preview(visit, &form, &start, &address).await.map_err(|no| no.shown_at(address.clone()))?;
    start.digest = Some(preview.digest);
    if intent == Intent::Freeze {
        start.frozen = preview.frozen;
    }
    // If no number was typed, the workflow starts only if it removes no nodes.
    start.removes = Some(form.parse("removes")?.unwrap_or(0));
    add_secrets(&mut start, &parameters, &form);
    // A browser can bring a used form back. With other choices, it must not be answered with the first execution.
    let key = form.token().map(|token| secret::digest(&format!("{token} {address}")));
    let (execution, _) = visit.services.executions.start_execution(&visit.actor, name, start, key.as_deref()).await?;
    Ok(Answer::go(format!("/executions/{}", execution.id)))
}

/// Previews the start again, and fails unless the result is what was on screen.
async fn confirm_preview(visit: &Visit, form: &Fields, start: &Start, address: &str) -> Result<Preview> {
    let preview = visit.services.previews.preview(&visit.actor, form.exact("name"), start).await?;
    match preview::identity(&preview, address).into_iter().find(|shown| form.exact(shown.field) != shown.value) {
        Some(changed) => Err(Failure::conflict(format!(
            "{}, so nothing was started. Check the new preview, and start again",
            changed.when_changed
        ))),
        None => Ok(preview),
    }
}

fn add_secrets(start: &mut Start, parameters: &[Parameter], form: &Fields) {
    for parameter in parameters.iter().filter(|parameter| parameter.kind == ParameterKind::Secret) {
        let value = form.exact(&field_name(parameter));
        if !value.is_empty() {
            start.parameters.insert(parameter.name.clone(), value.into());
        }
    }
}
