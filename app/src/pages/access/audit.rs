//! `/access/audit`: who did what, to what, from where, with before and after.

use leptos_router::components::Form;
use thenward_model::core::audit::{ActorKind, AuditEntry};

use super::head;
use crate::failure::Result;
use crate::pages::events::who;
use crate::pages::prelude::*;

/// Lists audit entries, each with a diff in place of its before and after values, which may be whole files.
#[server(prefix = "/actions", endpoint = "audit")]
async fn read_audit(
    actor: Option<String>,
    action: Option<String>,
    search: Option<String>,
    cursor: Option<String>,
) -> Result<List<(AuditEntry, String)>> {
    let filter = thenward_model::core::audit::AuditFilter { actor, action, search, ..Default::default() };
    let backend = backend();
    let text = |value: serde_json::Value| match value {
        serde_json::Value::Null => String::new(),
        serde_json::Value::String(text) => format!("{}\n", text.trim_end()),
        other => backend.write_yaml(&other),
    };
    Ok(backend.audit(&filter, Paging { limit: Some(50), cursor }).await?.map(|mut entry| {
        let change = backend.diff(&text(entry.before.take()), &text(entry.after.take()));
        (entry, shorten(&change, 10_000))
    }))
}

#[component]
pub fn AuditPage() -> impl IntoView {
    let asked = ["actor", "action", "search", "cursor"].map(query::<String>);
    let [actor, action, search, _] = asked;
    let entries = Resource::new(
        move || asked.map(|value| value.get()),
        |[actor, action, search, cursor]| read_audit(actor, action, search, cursor),
    );
    let content = |entries: List<(AuditEntry, String)>| {
        let body = match entries.total {
            0 => empty(
                "No such entries",
                "Every change by a user, a token or the command line is here, and every sign-in.",
                None,
            ),
            _ => (
                table(&["When", "Who", "From", "Action", "What"], entries.items.iter().cloned().map(row).collect()),
                pager(&entries),
            )
                .into_any(),
        };
        view! { <Card>{body}</Card> }.into_any()
    };
    let export = move || {
        let [actor, action, search] = [actor, action, search].map(|value| value.get().unwrap_or_default());
        link("/api/v1/audit.csv", &[("actor", &actor), ("action", &action), ("search", &search)])
    };
    view! {
        {head()}
        <Form action="" attr:class="search" attr:role="search">
            {filter_field("actor", "Who", actor)} {filter_field("action", "Action, such as role.*", action)} {filter_field("search", "Words", search)}
            <button>"Filter"</button>
            <a class="button" href=export rel="external" download>"CSV"</a>
        </Form>
        {show(entries, content)}
    }
}

fn filter_field(name: &'static str, label: &'static str, value: Memo<Option<String>>) -> AnyView {
    view! { <input name=name aria-label=label placeholder=label autocomplete="off" spellcheck="false" value=value prop:value=move || value.get().unwrap_or_default() /> }.into_any()
}

fn row((entry, change): (AuditEntry, String)) -> AnyView {
    let kind =
        matches!(entry.actor_kind, ActorKind::Token | ActorKind::Certificate).then(|| format!(" {}", entry.actor_kind));
    let what = match (change.is_empty(), entry.actor_kind) {
        (true, ActorKind::Stranger) => format!("{}: {}", who(&entry.target), entry.message).into_any(),
        (true, _) => entry.message.into_any(),
        (false, _) => {
            view! { <details class="change"><summary>{entry.message}</summary> {diff(&change)}</details> }.into_any()
        }
    };
    let tone = if entry.actor_kind == ActorKind::Stranger { "tag bad" } else { "tag" };
    view! {
        <tr class="audited">
            <td>{exact(entry.at)}</td>
            <td><a class="name" href=here_with(&[("actor", &entry.actor)])>{who(&entry.actor)}</a> <span class="quiet">{kind}</span></td>
            <td class="code">{or_dash(entry.address)}</td>
            <td><a class=tone href=here_with(&[("action", &entry.action)])>{entry.action.clone()}</a></td>
            <td class="wide prose">{what}</td>
        </tr>
    }
    .into_any()
}
