//! `/access`: users, tokens, and the audit log.

mod account;
mod audit;
mod tokens;
mod users;

use strum::VariantArray;
use thenward_model::core::rights::{Access, Rights};

pub use self::account::AccountPage;
pub use self::audit::AuditPage;
pub use self::tokens::ApiTokensPage;
pub use self::users::UsersPage;
use crate::pages::prelude::*;

const TABS: [(&str, &str); 3] = [("/access", "Users"), ("/access/tokens", "Tokens"), ("/access/audit", "Audit log")];

fn head() -> AnyView {
    view! { <PageHead title="Access" /> {section_tabs("Access", &TABS)} }.into_any()
}

/// Renders the fields that [`typed_rights`] reads. They set DOM properties too, for a form that switches between users.
fn rights_fields(Rights { access, nodes, workflows }: Rights) -> AnyView {
    let option = |choice: &Access| view! { <option selected=*choice == access prop:selected=*choice == access>{choice.to_string()}</option> };
    let workflows = workflows.map(|names| if names.is_empty() { NO_WORKFLOW.into() } else { names.join(", ") });
    view! {
        <label class="short">"Access" <select name="access">{Access::VARIANTS.iter().map(option).collect_view()}</select></label>
        <label>"Only these nodes" <input name="nodes" value=nodes.clone() prop:value=nodes.unwrap_or_default() placeholder="such as role = \"web\"" autocomplete="off" spellcheck="false" /></label>
        <label>"Only these workflows" <input name="workflows" value=workflows.clone() prop:value=workflows.unwrap_or_default() placeholder="such as deploy, converge" autocomplete="off" spellcheck="false" /></label>
    }
    .into_any()
}

/// The text that stands for an empty list of workflows, since an empty field means no limit.
const NO_WORKFLOW: &str = "-";

/// Builds rights from the fields of [`rights_fields`].
#[cfg(feature = "ssr")]
fn typed_rights(access: Access, nodes: Option<String>, workflows: Option<String>) -> Rights {
    let names = |list: String| {
        list.split([',', ' ']).filter(|name| !["", NO_WORKFLOW].contains(name)).map(str::to_owned).collect()
    };
    Rights { access, nodes: typed(nodes), workflows: typed(workflows).map(names) }
}

fn rights_view(Rights { access, nodes, workflows }: Rights) -> AnyView {
    let nodes =
        nodes.map(|selector| view! { " of " <a class="code" href=nodes_link(&selector)>{shorten(&selector, 200)}</a> });
    let workflows = workflows.map(|names| {
        if names.is_empty() {
            ", with no workflow".into()
        } else {
            format!(", with only the workflows {}", names.join(", "))
        }
    });
    view! { <span>{access.to_string()} {nodes} {workflows}</span> }.into_any()
}
