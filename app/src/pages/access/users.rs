//! `/access`: who may sign in, and with which rights.

use thenward_model::access::account::{SignIn, User};
use thenward_model::core::rights::Access;

use super::{head, rights_fields, rights_view};
use crate::failure::{Notice, Result};
use crate::pages::prelude::*;

#[server(prefix = "/actions", endpoint = "users")]
async fn read_users() -> Result<Vec<User>> {
    backend().users().await
}

#[server(prefix = "/actions", endpoint = "save-user")]
async fn save_user(name: String, access: Access, nodes: Option<String>, workflows: Option<String>) -> Result<Notice> {
    backend().put_user(&name, super::typed_rights(access, nodes, workflows)).await.map(user_notice)
}

/// Removes a user if `for_good` is set, and otherwise resets their password.
#[server(prefix = "/actions", endpoint = "dismiss-user")]
async fn dismiss_user(name: String, for_good: bool) -> Result<Notice> {
    match for_good {
        true => {
            backend().remove_user(&name).await.map(|()| Notice::with(format!("{name} was removed."), String::new()))
        }
        false => backend().reset_user(&name).await.map(user_notice),
    }
}

/// Builds the notice for a changed user, with their link for choosing a password if there is one.
#[cfg(feature = "ssr")]
fn user_notice(User { name, rights, link, .. }: User) -> Notice {
    match link {
        Some(link) => Notice::with(
            format!(
                "Give {name} this link, to choose a password. It works once, for three days, and is not shown again."
            ),
            link,
        ),
        None => Notice::with(format!("{name} is now {rights}."), String::new()),
    }
}

#[component]
pub fn UsersPage() -> impl IntoView {
    let chosen = query::<String>("user");
    let saving = ServerAction::<SaveUser>::new();
    let dismissing = ServerAction::<DismissUser>::new();
    let list = move |users: Vec<User>| {
        let rows = users.into_iter().map(|user| row(user, dismissing)).collect();
        view! { <Card>{table(&["User", "Rights", "Signs in", "Last time", ">Action"], rows)}</Card> }.into_any()
    };
    let form = move |users: Vec<User>| {
        form(users.into_iter().find(|user| Some(&user.name) == chosen.get_untracked().as_ref()), saving)
    };
    view! {
        {head()}
        // The form does not update live, because that would undo what is being typed.
        {show(Resource::new(move || chosen.get(), |_| read_users()), form)}
        {reply(saving.value())} {reply(dismissing.value())} {show(load(|| (), |()| read_users()), list)}
    }
}

fn form(edited: Option<User>, action: ServerAction<SaveUser>) -> AnyView {
    let Some(User { name, rights, .. }) = edited else {
        return view! {
            <Card title="A new user">
                <ActionForm action attr:class="fields">
                    <label>"Name" <input name="name" required autocomplete="off" spellcheck="false" /></label>
                    {rights_fields(Access::Viewer.into())} <button class="primary">"Add"</button>
                </ActionForm>
            </Card>
        }
        .into_any();
    };
    view! {
        <Card title=format!("The rights of {name}") more=("Add a user instead", "/access".into())>
            <ActionForm action attr:class="fields">{hidden("name", name)} {rights_fields(rights)} <button class="primary">"Save"</button></ActionForm>
        </Card>
    }
    .into_any()
}

fn row(User { name, rights, sign_in, signed_in_at, .. }: User, action: ServerAction<DismissUser>) -> AnyView {
    let dismissal = |label, question: String, for_good: bool, button: &'static str| {
        let fields = (hidden("name", &name), hidden("for_good", for_good));
        view! { <Confirm label question><ActionForm action>{fields} <button class="danger">{button}</button></ActionForm></Confirm> }
    };
    let own_password = (sign_in != SignIn::Oidc).then(|| {
        let question = format!("{name} is signed out, and the password stops working. You get a link for choosing another.");
        view! { <a class="button" href=link("/access", &[("user", &name)])>"Edit"</a> {dismissal("Reset", question, false, "Reset the password")} }
    });
    let (how, caveat) = match sign_in {
        SignIn::Password => ("with a password", ""),
        SignIn::Invited => ("has yet to use their link", ""),
        SignIn::Oidc => ("through OIDC", " They can sign in again for as long as the provider has them in a group."),
    };
    let question = format!(
        "{name} is signed out at once, and the triggers that they saved stop. Tokens that they made stay.{caveat}"
    );
    view! {
        <tr>
            <td><a class="name" href=link("/access/audit", &[("actor", &name)])>{name.clone()}</a></td>
            <td class="wide prose">{rights_view(rights)}</td>
            <td>{how}</td>
            <td>{or_dash(signed_in_at.map(ago))}</td>
            <td class="end"><div class="actions">{own_password} {dismissal("Remove", question, true, "Remove the user")}</div></td>
        </tr>
    }
    .into_any()
}
