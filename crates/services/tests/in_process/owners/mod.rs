//! Whoever leaves stops acting, through anything that they made.

mod tables;
mod things;

use std::time::Duration;

use strum::VariantArray;
use thenward_model::access::account::{ApiTokenRequest, ApiTokenState};
use thenward_model::access::ownership::{Effect, Handover, OwnedId, OwnedKind, Succession};
use thenward_model::core::list::Paging;
use thenward_model::core::rights::{Access, Permission, Rights};
use thenward_model::executions::execution::Control;
use thenward_model::executions::start::Start;
use thenward_services::{Actor, Error, Precondition, Result, SaveOptions};

use self::things::{ADDRESS, Things, token_request};
use crate::harness::{ADMIN, Site};

on_both_databases!(
    nothing_that_a_removed_admin_made_acts,
    nothing_that_was_made_through_a_removed_admin_s_token_acts,
    nothing_acts_for_a_missing_owner_even_if_nothing_was_ended,
    revoking_a_token_ends_what_it_made,
    everything_goes_on_under_a_service_account,
    a_demotion_ends_only_what_the_new_rights_do_not_cover,
    what_was_paused_goes_on_once_it_is_handed_over,
    a_token_has_no_more_right_than_its_owners_but_outlasts_one_that_expires,
    a_machine_s_token_ends_with_the_owner_of_its_execution,
    a_token_for_a_service_account_ends_with_its_maker_unless_it_is_handed_over,
    a_successor_leaves_a_token_with_its_service_account,
    automatic_executions_do_not_outdate_the_list,
    triggers_that_were_handed_over_ignore_their_saver_s_new_limit,
    nobody_owns_their_own_invitation,
    a_token_for_connecting_ends_with_its_admin,
    taking_over_does_not_begin_a_missed_start,
);

async fn put_user(site: &Site, name: &str, access: Access) {
    let succession = Succession::default();
    site.services.accounts.put_user(ADMIN, name, access.into(), &Precondition::None, &succession).await.unwrap();
}

async fn put_service_account(site: &Site, name: &str, access: Access) {
    let accounts = &site.services.accounts;
    accounts
        .put_service_account(ADMIN, name, access.into(), &Precondition::None, &Succession::default())
        .await
        .unwrap();
}

/// Adds the admin `ann`, and another so that she can be removed.
pub async fn add_ann(site: &Site) -> Actor {
    put_user(site, "ann", Access::Admin).await;
    put_user(site, "bob", Access::Admin).await;
    let ticket = site.services.sessions.ticket_of(ADMIN, "ann").await.unwrap();
    site.services.sessions.actor_of_ticket(ticket, ADDRESS).await.unwrap()
}

/// Makes a token, and gives its id and its secret.
async fn make_token(site: &Site, maker: &Actor, request: ApiTokenRequest) -> (i64, String) {
    let made = site.services.accounts.create_token(maker, &request).await.unwrap();
    (made.id, made.token.unwrap())
}

async fn holder_of(site: &Site, secret: &str) -> Result<Actor> {
    site.services.sessions.actor_of_token(secret, ADDRESS).await
}

pub async fn remove_ann(site: &Site, hand_to: Option<&str>) -> Result<()> {
    let succession = Succession { hand_to: hand_to.map(str::to_owned), owned: None };
    site.services.accounts.remove_user(ADMIN, "ann", &Precondition::None, &succession).await
}

/// The kinds that are left of what users and tokens made, each with whether it is paused.
async fn remains(site: &Site) -> Vec<(OwnedKind, bool)> {
    let items = site.services.accounts.all_owned(ADMIN).await.unwrap().into_iter();
    items.filter(|item| item.owner != "command line").map(|item| (item.kind, item.paused)).collect()
}

fn kinds_with(effect: Effect) -> Vec<OwnedKind> {
    OwnedKind::VARIANTS.iter().copied().filter(|kind| kind.effect_of_loss() == effect).collect()
}

async fn expect_all_stopped(site: &mut Site, things: &Things) {
    let paused: Vec<_> = kinds_with(Effect::Pauses).into_iter().map(|kind| (kind, true)).collect();
    assert_eq!(remains(site).await, paused);
    assert_eq!(things.acting(site).await, []);
}

async fn nothing_that_a_removed_admin_made_acts(mut site: Site) {
    let ann = add_ann(&site).await;
    let things = Things::make(&mut site, &ann).await;
    let listed = site.services.accounts.owned_by_user(ADMIN, "ann", None).await.unwrap().items;
    let mut kinds: Vec<_> = listed.iter().map(|item| item.kind).collect();
    kinds.sort();
    assert_eq!(kinds, OwnedKind::VARIANTS);

    remove_ann(&site, None).await.unwrap();
    expect_all_stopped(&mut site, &things).await;
}

async fn nothing_that_was_made_through_a_removed_admin_s_token_acts(mut site: Site) {
    let ann = add_ann(&site).await;
    let (_, secret) = make_token(&site, &ann, token_request("script", Access::Admin)).await;
    let script = holder_of(&site, &secret).await.unwrap();
    let things = Things::make(&mut site, &script).await;
    let listed = site.services.accounts.owned_by_user(ADMIN, "ann", None).await.unwrap().items;
    assert_eq!(listed.iter().filter(|item| item.owner == "script").count(), OwnedKind::VARIANTS.len());

    remove_ann(&site, None).await.unwrap();
    expect_all_stopped(&mut site, &things).await;
}

async fn nothing_acts_for_a_missing_owner_even_if_nothing_was_ended(mut site: Site) {
    let ann = add_ann(&site).await;
    let things = Things::make(&mut site, &ann).await;
    site.sql("DELETE FROM users WHERE name = 'ann'").await;
    assert_eq!(things.acting(&mut site).await, []);
}

async fn revoking_a_token_ends_what_it_made(mut site: Site) {
    let (id, secret) = make_token(&site, ADMIN, token_request("script", Access::Admin)).await;
    let script = holder_of(&site, &secret).await.unwrap();
    let before = site.services.accounts.owned_by_token(ADMIN, id).await.unwrap().version;
    let things = Things::make(&mut site, &script).await;

    let outdated = Succession { hand_to: None, owned: Some(before) };
    assert!(matches!(site.services.accounts.revoke_token(ADMIN, id, &outdated).await, Err(Error::Outdated(_))));
    site.services.accounts.revoke_token(ADMIN, id, &Succession::default()).await.unwrap();
    expect_all_stopped(&mut site, &things).await;
}

async fn everything_goes_on_under_a_service_account(mut site: Site) {
    let ann = add_ann(&site).await;
    let things = Things::make(&mut site, &ann).await;
    put_service_account(&site, "platform", Access::Operator).await;
    for unfit in ["platform", "ann"] {
        assert!(matches!(remove_ann(&site, Some(unfit)).await, Err(Error::Conflict(_))), "{unfit}");
    }

    put_service_account(&site, "platform", Access::Admin).await;
    remove_ann(&site, Some("platform")).await.unwrap();
    assert_eq!(things.acting(&mut site).await, OwnedKind::VARIANTS);
    assert!(matches!(site.services.accounts.reset_user(ADMIN, "platform").await, Err(Error::Conflict(_))));
}

async fn a_demotion_ends_only_what_the_new_rights_do_not_cover(mut site: Site) {
    let ann = add_ann(&site).await;
    let things = Things::make(&mut site, &ann).await;
    let (_, reader) = make_token(&site, &ann, token_request("reader", Access::Viewer)).await;
    let preview = site.services.accounts.owned_by_user(ADMIN, "ann", Some(&Access::Operator.into())).await.unwrap();
    assert_eq!(preview.items.iter().filter(|item| item.effect == Effect::Ends).count(), kinds_with(Effect::Ends).len());

    put_user(&site, "ann", Access::Operator).await;
    // What has ended does not come back with the rights.
    put_user(&site, "ann", Access::Admin).await;
    assert_eq!(things.acting(&mut site).await, kinds_with(Effect::Pauses));
    assert!(holder_of(&site, &reader).await.is_ok());
}

async fn what_was_paused_goes_on_once_it_is_handed_over(mut site: Site) {
    let ann = add_ann(&site).await;
    let things = Things::make(&mut site, &ann).await;
    remove_ann(&site, None).await.unwrap();

    let paused = site.services.accounts.all_owned(ADMIN).await.unwrap().into_iter().filter(|item| item.paused);
    let items = paused.map(|item| OwnedId { kind: item.kind, id: item.id }).collect();
    site.services.accounts.hand_over(ADMIN, &Handover { to: "bob".into(), items }).await.unwrap();
    site.settle().await;
    assert_eq!(things.acting(&mut site).await, kinds_with(Effect::Pauses));
}

async fn a_token_has_no_more_right_than_its_owners_but_outlasts_one_that_expires(mut site: Site) {
    let ann = add_ann(&site).await;
    let brief = ApiTokenRequest { expires_in: Some("1h".into()), ..token_request("brief", Access::Admin) };
    let (_, first) = make_token(&site, &ann, brief).await;
    let limited = Rights { nodes: Some("role = 'web'".into()), ..Access::Operator.into() };
    let maker = holder_of(&site, &first).await.unwrap();
    let (id, second) = make_token(&site, &maker, token_request("next", limited)).await;
    site.advance(Duration::from_secs(7200)).await;
    assert!(holder_of(&site, &first).await.is_err());
    assert!(holder_of(&site, &second).await.unwrap().may(Permission::Run));

    site.sql(r#"UPDATE users SET rights = '{"access":"viewer","nodes":"name = 1"}' WHERE name = 'ann'"#).await;
    let holder = holder_of(&site, &second).await.unwrap();
    assert!(!holder.may(Permission::Run));
    assert_eq!(holder.own_nodes(), Some("(role = 'web') and (name = 1)"));

    remove_ann(&site, None).await.unwrap();
    assert_eq!(site.services.accounts.token(ADMIN, id).await.unwrap().state, ApiTokenState::Revoked);
}

async fn a_machine_s_token_ends_with_the_owner_of_its_execution(mut site: Site) {
    let ann = add_ann(&site).await;
    site.save("make", "steps: { make: { provision: cloud, role: web } }").await;
    site.services.executions.start_execution(&ann, "make", Default::default(), None).await.unwrap();
    site.settle().await;
    let token = async |site: &Site| {
        let token = site.services.enrolment.enrolment_tokens(ADMIN, &Paging::first(1)).await.unwrap().items.remove(0);
        (token.state.to_string(), token.owner.unwrap())
    };

    put_user(&site, "ann", Access::Operator).await;
    assert_eq!(token(&site).await, ("active".into(), "ann".into()));
    remove_ann(&site, None).await.unwrap();
    assert_eq!(token(&site).await.0, "revoked");
}

fn for_deploy(name: &str, access: Access) -> ApiTokenRequest {
    ApiTokenRequest { owner: Some("deploy".into()), ..token_request(name, access) }
}

async fn hand_one(site: &Site, kind: OwnedKind, id: impl ToString, to: &str) -> Result<()> {
    let handover = Handover { to: to.into(), items: vec![OwnedId { kind, id: id.to_string() }] };
    site.services.accounts.hand_over(ADMIN, &handover).await
}

async fn a_token_for_a_service_account_ends_with_its_maker_unless_it_is_handed_over(site: Site) {
    let ann = add_ann(&site).await;
    put_service_account(&site, "deploy", Access::Admin).await;
    let (_, direct) = make_token(&site, &ann, for_deploy("direct", Access::Admin)).await;
    let script = holder_of(&site, &direct).await.unwrap();
    let (_, indirect) = make_token(&site, &script, for_deploy("indirect", Access::Viewer)).await;
    let (id, kept) = make_token(&site, &ann, for_deploy("kept", Access::Admin)).await;
    hand_one(&site, OwnedKind::ApiToken, id, "deploy").await.unwrap();
    let listed = site.services.accounts.owned_by_user(ADMIN, "ann", None).await.unwrap().items;
    assert_eq!(listed.iter().map(|item| item.name.as_str()).collect::<Vec<_>>(), ["direct", "indirect"]);
    assert_eq!(site.services.accounts.owned_counts(ADMIN).await.unwrap().users["ann"], 2);

    put_user(&site, "ann", Access::Operator).await;
    assert!(holder_of(&site, &direct).await.is_err());
    assert!(holder_of(&site, &indirect).await.is_ok());
    remove_ann(&site, None).await.unwrap();
    assert!(holder_of(&site, &indirect).await.is_err());
    assert!(holder_of(&site, &kept).await.is_ok());
}

async fn a_successor_leaves_a_token_with_its_service_account(site: Site) {
    let ann = add_ann(&site).await;
    put_service_account(&site, "deploy", Access::Admin).await;
    let (id, secret) = make_token(&site, &ann, for_deploy("ci", Access::Admin)).await;
    remove_ann(&site, Some("bob")).await.unwrap();
    assert!(holder_of(&site, &secret).await.is_ok());
    assert_eq!(site.services.accounts.token(ADMIN, id).await.unwrap().owner.unwrap(), "deploy");
}

async fn save_hourly(site: &mut Site, saver: &Actor) {
    site.add_nodes(&["web1", "db1"]).await;
    let source = "steps: { run: { nodes: name ~ '1$', do: converge } }\ntriggers: [{ cron: '0 * * * *' }]";
    site.services.workflows.save_workflow(saver, "hourly", source, &SaveOptions::default()).await.unwrap();
}

async fn pass_the_hour(site: &mut Site) {
    site.advance(Duration::from_secs(3600)).await;
    site.advance(Duration::from_secs(60)).await;
}

async fn automatic_executions_do_not_outdate_the_list(mut site: Site) {
    let ann = add_ann(&site).await;
    save_hourly(&mut site, &ann).await;
    let before = site.services.accounts.owned_by_user(ADMIN, "ann", None).await.unwrap();
    pass_the_hour(&mut site).await;
    let after = site.services.accounts.owned_by_user(ADMIN, "ann", None).await.unwrap();
    assert_eq!((before.items.len(), after.items.len()), (1, 2));
    assert_eq!(before.version, after.version);
}

async fn triggers_that_were_handed_over_ignore_their_saver_s_new_limit(mut site: Site) {
    let ann = add_ann(&site).await;
    save_hourly(&mut site, &ann).await;
    let limited = Rights { nodes: Some("name = 'web1'".into()), ..Access::Operator.into() };
    let succession = Succession { hand_to: Some("bob".into()), owned: None };
    site.services.accounts.put_user(ADMIN, "ann", limited, &Precondition::None, &succession).await.unwrap();
    pass_the_hour(&mut site).await;
    assert_eq!(site.busy_nodes().len(), 2);
}

async fn nobody_owns_their_own_invitation(site: Site) {
    add_ann(&site).await;
    assert!(matches!(hand_one(&site, OwnedKind::Invitation, "bob", "bob").await, Err(Error::Conflict(_))));
    hand_one(&site, OwnedKind::Invitation, "bob", "ann").await.unwrap();
}

async fn a_token_for_connecting_ends_with_its_admin(site: Site) {
    let ann = add_ann(&site).await;
    let sources = &site.services.sources;
    let token = sources.create_connection_token(&ann, "a chain").await.unwrap().token;
    assert!(sources.check_connection_token(&token).await.is_ok());
    put_user(&site, "ann", Access::Operator).await;
    assert!(matches!(sources.check_connection_token(&token).await, Err(Error::Unauthenticated(_))));
}

async fn taking_over_does_not_begin_a_missed_start(mut site: Site) {
    const HOUR: Duration = Duration::from_secs(3600);
    let ann = add_ann(&site).await;
    site.add_nodes(&["web1"]).await;
    let start = Start { at: Some(site.store.clock().now() + HOUR), ..Start::default() };
    let (execution, _) = site.services.executions.start_execution(&ann, "converge", start, None).await.unwrap();
    let id = execution.id;
    remove_ann(&site, None).await.unwrap();
    site.advance(3 * HOUR).await;

    site.control(id, Control::Resume).await.unwrap();
    assert!(site.busy_nodes().is_empty());
    site.control(id, Control::Resume).await.unwrap();
    assert_eq!(site.busy_nodes(), ["web1"]);
}
