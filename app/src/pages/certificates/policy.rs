//! `/certificates/policy`: the rules that decide requests automatically, and a trial of new rules on past requests.

use thenward_model::ca::policy::{PolicyFile, Rule, Ruling};

use super::{grant_words, head};
use crate::failure::{Notice, Result};
use crate::pages::prelude::*;

const EXAMPLE: &str = "rules:\n  - name: guest network\n    action: reject\n    networks: [192.0.2.0/24]\n  - name: web servers\n    action: sign\n    names: [\"web*.example.com\"]\n    networks: [10.1.0.0/16]\n    role: web";

#[server(prefix = "/actions", endpoint = "policy")]
async fn read_policy() -> Result<(Viewer, PolicyFile)> {
    Ok((backend().viewer().await?, backend().policy().await?))
}

/// Saves the policy or, if `trial` is set, only reports how it would have decided past requests.
#[server(prefix = "/actions", endpoint = "save-policy")]
async fn save_policy(#[server(default)] source: String, trial: bool) -> Result<Notice> {
    use thenward_model::ca::policy::{ReplayedRequest, Verdict};
    if !trial {
        let rules = count(backend().save_policy(&source).await?.policy.rules.len(), "rule");
        return Ok(Notice::with(
            format!("Saved, with {rules}. It judges the requests that come from now on."),
            String::new(),
        ));
    }
    let trial = backend().try_policy(&source).await?;
    let [signed, held, rejected] =
        [Ruling::Sign, Ruling::Hold, Ruling::Reject].map(|action| trial.verdicts.get(&action).copied().unwrap_or(0));
    let said = |verdict: &Verdict| {
        let grant = grant_words(verdict.grant.role.clone(), verdict.grant.environment.clone());
        format!("{}{}", verdict.action, grant.map(|words| format!(" as {words}")).unwrap_or_default())
    };
    let line = |ReplayedRequest { request, verdict }: &ReplayedRequest| {
        let source = request.source.as_deref().unwrap_or_default();
        let was = request.verdict.as_ref().map(said).unwrap_or_default();
        format!("{} from {source}: {was} → {}. {}\n", request.name, said(verdict), verdict.reason)
    };
    let past = count(signed + held + rejected, "past request");
    let notice = format!(
        "Of {past}, it would sign {signed}, hold {held} and reject {rejected}. That differs for {}. Nothing was saved.",
        trial.changes.total
    );
    Ok(Notice::with(notice, trial.changes.items.iter().map(line).collect()))
}

#[component]
pub fn PolicyPage() -> impl IntoView {
    let saving = ServerAction::<SavePolicy>::new();
    let content = move |(viewer, PolicyFile { source, policy, programs }): (Viewer, PolicyFile)| {
        let always = [
            ("It has a good token or image certificate", Ruling::Sign, "what that gives"),
            ("Anything else", Ruling::Hold, ""),
        ];
        let last = |(condition, action, gives): (&'static str, Ruling, &'static str)| {
            view! { <tr><td class="quiet">"then"</td><td class="wide">{condition}</td><td>{badge(action)}</td><td class="quiet">{gives}</td></tr> }.into_any()
        };
        let rows = policy.rules.into_iter().map(row).chain(always.map(last)).collect();
        let programs = if programs.is_empty() {
            "none is under [ca.programs] in the config file".into()
        } else {
            programs.join(", ")
        };
        let save = viewer
            .may(Permission::Administer)
            .then(|| view! { <button name="trial" value="false" class="primary">"Save"</button> });
        view! {
            <div class="columns even">
                <div>
                    <Card title="The first rule that matches decides">
                        {table(&["Rule", "When", "Action", "Gives"], rows)}
                        <p class="way quiet">"Whatever a rule says, a request is held if its name is in use or is a server’s, if its token is no good, or if it asks for a role, an environment, alternative names or authorization that it was not granted."</p>
                    </Card>
                </div>
                <div>
                    <Card title="As YAML">
                        <ActionForm action=saving attr:class="choices">
                            <textarea name="source" class="code" rows="16" spellcheck="false" aria-label="The policy" placeholder=EXAMPLE>{escape_raw_text(source)}</textarea>
                            <small class="cause">{format!("Conditions: token, names, networks, extensions, program ({programs}). Grants: role, environment, alt_names.")}</small>
                            <div class="actions"><button name="trial" value="true">"Try on past requests"</button> {save}</div>
                        </ActionForm>
                    </Card>
                    {reply(saving.value())}
                </div>
            </div>
        }
        .into_any()
    };
    view! { {head()} {show(load(|| (), |()| read_policy()), content)} }
}

fn row(rule: Rule) -> AnyView {
    let listed = |lead: &str, items: &[String]| (!items.is_empty()).then(|| format!("{lead} {}", items.join(" or ")));
    let conditions = [
        rule.token.map(|wanted| if wanted { "it has a token" } else { "it has no token" }.to_owned()),
        listed("its name is", &rule.names),
        listed("it comes from", &rule.networks),
    ];
    let extensions = rule.extensions.iter().map(|(name, pattern)| format!("{name} is {pattern}"));
    let program = rule.program.as_ref().map(|program| format!("{program} agrees"));
    let conditions: Vec<_> = conditions.into_iter().flatten().chain(extensions).chain(program).collect();
    let gives = grant_words(rule.role, rule.environment).into_iter().chain(listed("the names", &rule.alt_names));
    view! {
        <tr>
            <td><b>{rule.name}</b></td>
            <td class="wide">{if conditions.is_empty() { "always".into() } else { conditions.join(", and ") }}</td>
            <td>{badge(rule.action)}</td>
            <td>{or_dash(Some(gives.collect::<Vec<_>>().join(", ")).filter(|words| !words.is_empty()))}</td>
        </tr>
    }
    .into_any()
}
