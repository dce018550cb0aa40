//! Asks before an action goes on with something that is probably a mistake.

use thenward_services::version_of;

use crate::pages::prelude::*;

/// Gives the question to answer with, unless there are no warnings or the visitor has accepted exactly these.
pub fn ask_about(form: &Fields, warnings: &[String], button: &str) -> Option<Answer> {
    let identity = version_of(&warnings);
    if warnings.is_empty() || form.exact("confirmed") == identity {
        return None;
    }
    let details = html! { (warning_list(warnings)) button name="confirmed" value=(identity) { (button) } };
    Some(Answer::ask("Nothing was changed yet, because this may be a mistake.").with(details))
}

pub fn warning_list(warnings: &[String]) -> Markup {
    html! { ul.doubts { @for warning in warnings { li { (warning) } } } }
}
