//! `/workflows/{name}/run`: a workflow's parameters, and a preview of exactly which nodes it would run on.

mod choices;
mod form;
pub mod now;
mod now_form;
mod preview;

use thenward_model::executions::start::{Preview, Start};
use thenward_model::executions::workflow::{Parameter, ParameterKind};
use thenward_services::secret;

pub use self::choices::Choices;
use self::choices::{field_name, given_in_form, given_in_query};
use crate::pages::prelude::*;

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
    routes.page("/run", now::page);
    routes.action("run-workflow", run_workflow);
}

async fn page(visit: &Visit) -> Result<Page> {
    let name = visit.parts.exact("name");
    let (version, parameters) =
        visit.services.previews.parameters(&visit.actor, name, &given_in_query(&visit.query)).await?;
    let choices = Choices::from_query(&parameters, &visit.query);
    // A built-in workflow has the version 0, and no file to open.
    let is_built_in = version == 0;
    let is_ad_hoc = is_built_in && now::needs_selector(name);
    let form = if is_ad_hoc {
        now_form::render(visit, name, &parameters, &choices).await?
    } else {
        form::render(visit, name, &parameters, &choices)
    };
    let preview = if is_ad_hoc && choices.only.is_none() {
        card(empty_with_example(
            "No nodes are chosen",
            "Type a selector, or tick some on the Nodes page.",
            r#"role = "web""#,
        ))
    } else {
        let preview = async {
            let start = choices.to_start(visit, &parameters)?;
            let preview = visit.services.previews.preview(&visit.actor, name, &start).await?;
            Ok::<_, Failure>(preview::render(visit, &preview, &choices.address(name), start.at))
        };
        visit.show(preview.await, |preview| preview)
    };
    let has_tab = is_built_in && now::has_tab(name);
    // The preview is outside the form, so that it is brought up to date while the form keeps what was typed.
    let content = html! {
        @if has_tab { (now::tabs(visit, name, choices.only.as_deref())) }
        div.columns.narrow-first.run.ad-hoc[is_ad_hoc] { div { (form) } div { (preview) } }
    };
    let links = html! {
        div.actions {
            a.button.plain href=(link("/executions", &[("workflow", name)])) { "Executions" }
            @if !is_built_in { a.button href=(workflow_path(name)) { "Open the editor" } }
        }
    };
    let page = match is_ad_hoc {
        true => Page::new("Run now", content),
        false => Page::new(format!("Run {name}"), content).within("Workflows", "/workflows"),
    };
    Ok(page.beside_heading(links).still())
}

/// Shows the preview for the form's choices, or starts what was previewed and goes to its execution.
async fn run_workflow(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.exact("name");
    let intent = form.parse("intent")?.unwrap_or(Intent::Preview);
    if intent != Intent::Preview {
        visit.actor.require_for(Permission::Run, name)?;
    }
    let open_fields = now::fields_for_address(visit, &form)?;
    let given = given_in_form(&open_fields);
    let (version, parameters) = visit.services.previews.parameters(&visit.actor, name, &given).await?;
    let choices = Choices::from_form(&parameters, &open_fields);
    let address = choices.address(name);
    if address.len() > MAX_ADDRESS_BYTES {
        return Err(Failure::invalid(
            "These values are too long for this page. Start the workflow with “thenward run”",
        ));
    }
    if intent == Intent::Preview {
        return Ok(Answer::show(address));
    }

    if version == 0 && now::needs_selector(name) && choices.only.is_none() {
        return Err(Failure::invalid(r#"No nodes are chosen. To run on every node, type name ~ ".""#));
    }
    let mut start = choices.to_start(visit, &parameters)?;
    let preview = confirm_preview(visit, &form, &start, &address).await.map_err(|no| no.shown_at(address.clone()))?;
    start.digest = Some(preview.digest);
    if intent == Intent::Freeze || start.at.is_some() {
        start.frozen = preview.frozen;
    }
    // If no number was typed, the workflow starts only if it removes no nodes.
    start.removes = Some(form.parse("removes")?.unwrap_or(0));
    add_secrets(&mut start, &parameters, &form);
    now::restore_secrets(&mut start, &form);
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
