//! `/machines/hosts`: the nodes that are reached by SSH, and the keys that they are pinned to.

use thenward_model::executions::ssh::{DEFAULT_LOGIN, Host, HostRequest, HostStatus};
use thenward_model::fleet::node::Presence;
use thenward_services::version_of;

use super::definition::danger_button;
use crate::pages::prelude::*;

const PATH: &str = "/machines/hosts";
const LOGIN_EXAMPLE: &str = "[ssh.default]\nuser = \"deploy\"\nkey_file = \"id_ed25519\"\nsudo = true";

pub async fn page(visit: &Visit) -> Result<Page> {
    let logins = visit.services.hosts.logins(&visit.actor)?;
    let hosts = visit.services.hosts.hosts(&visit.actor, &super::paging(visit)).await?;
    let is_admin = visit.may(Permission::Administer);
    let form = match visit.query.get("host") {
        _ if !is_admin || logins.is_empty() => html! {},
        Some(name) => visit.show(visit.services.hosts.host(&visit.actor, name).await, |host| edit_form(&host, &logins)),
        None => new_form(&logins),
    };
    let advice = "An SSH host runs every action without an agent. Define a login in the config file, and then an admin \
                  can add hosts here.";
    let when_empty = if logins.is_empty() {
        empty_with_example("No SSH hosts yet", advice, LOGIN_EXAMPLE)
    } else {
        empty("No SSH hosts yet", advice)
    };
    let headings = ["Host", "Presence", "Address", "Host key", ">Action"];
    let columns = if is_admin { &headings[..] } else { &headings[..4] };
    let table = Table::paged(visit, columns, &hosts, |host| row(visit, host)).class("folding").or_empty(when_empty);
    Ok(Page::new("Machines", html! { (super::machine_tabs(visit)) (form) (card(table)) }).polled())
}

pub async fn save(visit: &Visit, form: Fields) -> Result<Answer> {
    let request = HostRequest {
        address: form.get("address").map(str::parse).transpose().map_err(Failure::invalid)?,
        login: form.owned("login"),
        role: form.owned("role"),
        host_key: form.owned("host_key"),
    };
    let host = visit.services.hosts.put_host(&visit.actor, form.text("name"), request, &form.precondition()).await?;
    Ok(Answer::done(format!("{} is reached by SSH at {}.", host.name, host.address)))
}

pub async fn delete(visit: &Visit, form: Fields) -> Result<Answer> {
    let name = form.text("name");
    visit.services.hosts.delete_host(&visit.actor, name, &form.precondition()).await?;
    Ok(Answer::done(format!("{name} is no longer reached by SSH.")).then_go(PATH))
}

pub async fn forget_key(visit: &Visit, form: Fields) -> Result<Answer> {
    let address = form.text("address");
    visit.services.hosts.forget_host_key(&visit.actor, address, &form.precondition()).await?;
    Ok(Answer::done(format!("The host key of {address} is forgotten. The next key that it presents is pinned.")))
}

fn new_form(logins: &[String]) -> Markup {
    let fields = html! {
        (Input::text("Name", "name").placeholder("db1.example.com").required())
        (settings(None, logins))
        button.primary { "Add" }
    };
    titled_card("A new host", Form::create("save-host").class("fields thirds").around(fields))
}

fn edit_form(host: &Host, logins: &[String]) -> Markup {
    let form = Form::edit("save-host", Some(version_of(host))).about("name", &host.name).class("fields thirds");
    let fields = html! { (settings(Some(host), logins)) button.primary { "Save" } };
    card_with(&format!("Edit {}", host.name), html! { a href=(PATH) { "A new host" } }, form.around(fields))
}

fn settings(host: Option<&Host>, logins: &[String]) -> Markup {
    let address = host.map(|host| &host.address);
    let role = host.and_then(|host| host.role.as_ref());
    let default_login = logins.iter().find(|login| *login == DEFAULT_LOGIN);
    let login = host.map(|host| &host.login).or(default_login);
    let no_key = if host.is_some() { "keep the pinned key" } else { "pin on first connection" };
    html! {
        (Input::text("Address", "address").optional_value(address).placeholder("its name, on port 22"))
        (Input::text("Role", "role").optional_value(role).placeholder("by its facts, or a rule"))
        (Input::text("Host key", "host_key").placeholder(no_key))
        (Input::choice("Login", "login", logins.iter().map(|login| (login, login))).optional_value(login))
    }
}

fn row(visit: &Visit, status: &HostStatus) -> Row {
    let name = &status.host.name;
    let cells = html! {
        td.capped { @if status.presence == Presence::Unknown { span.name { (name) } } @else { (node_link(name)) } }
        td { (badge(status.presence)) }
        td.capped.code { span { (status.host.address) } }
        td.wide.prose {
            @match &status.host_key {
                Some(key) => code.fingerprint { (key) },
                None => span.quiet { "none is pinned" },
            }
            @if let Some(error) = &status.error { " " span.cause { (error) } }
        }
        @if visit.may(Permission::Administer) { td.end { (buttons(visit, status)) } }
    };
    Row::new(name, cells).current(visit.query.get("host") == Some(name))
}

fn buttons(visit: &Visit, HostStatus { host, version, host_key, error, .. }: &HostStatus) -> Markup {
    let is_key_refused = error.as_ref().is_some_and(|why| why.contains("host key"));
    html! {
        div.actions {
            a.button href=(visit.same_page_with(&[("host", &host.name)])) { "Edit" }
            @if let Some(key) = host_key.as_ref().filter(|_| is_key_refused) {
                (Form::action("forget-host-key").about("address", &host.address).confirm(
                    "Forget its key",
                    "Do this only if you know why the key changed. The next key from that address is trusted.",
                    danger_button(key, "Forget it"),
                ))
            }
            (Form::action("delete-host").about("name", &host.name).confirm(
                "Remove",
                "Thenward stops connecting to this host by SSH. Its node is kept.",
                danger_button(version, "Remove it"),
            ))
        }
    }
}
