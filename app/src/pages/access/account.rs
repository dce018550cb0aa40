//! `/account`: the signed-in user's own rights and password.

use super::rights_view;
use crate::failure::{Notice, Result};
use crate::pages::prelude::*;

#[server(prefix = "/actions", endpoint = "change-password")]
async fn change_password(current: String, password: String) -> Result<Notice> {
    backend().change_password(current, password).await?;
    Ok(Notice::with("Your password is changed, and you are signed out everywhere else.", String::new()))
}

#[component]
pub fn AccountPage() -> impl IntoView {
    let action = ServerAction::<ChangePassword>::new();
    let summary = |Viewer { identity, .. }| {
        let reference = view! { <a href="/reference">"API reference"</a> }.into_any();
        let pairs = vec![
            ("Name", identity.name.into_any()),
            ("Rights", rights_view(identity.rights)),
            ("For scripts", reference),
        ];
        view! { <Card>{facts(pairs)}</Card> }.into_any()
    };
    view! {
        <PageHead title="Your account" />
        {show(Resource::new(|| (), |()| crate::frame::read_viewer()), summary)}
        <Card title="A new password">
            <ActionForm action attr:class="fields">
                <label>"Current password" <input name="current" type="password" autocomplete="current-password" required /></label>
                <label>"New password" <input name="password" type="password" autocomplete="new-password" minlength="10" required /></label>
                <button class="primary">"Change it"</button>
            </ActionForm>
        </Card>
        {reply(action.value())}
    }
}
