//! OpenStack's Keystone and Nova. A mark is a tag.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use chrono::{DateTime, TimeDelta, Utc};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use thenward_model::machines::machine::MARK_PREFIX;
use tokio::sync::Mutex;

use crate::provider::{Failure, Instance, Order, Provider, Secrets, Templates};
use crate::{Result, http};

/// On all of ours, beside each one's mark, so that one question lists them.
const TAG: &str = "thenward";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Template {
    image: String,
    flavor: String,
    /// With none, Nova chooses.
    #[serde(default)]
    networks: Vec<String>,
    #[serde(default)]
    security_groups: Vec<String>,
    key_name: Option<String>,
}

pub struct OpenStack {
    http: reqwest::Client,
    keystone: String,
    region: Option<String>,
    secrets: Secrets,
    templates: Templates<Template>,
    session: Mutex<Option<Session>>,
}

#[derive(Clone)]
struct Session {
    token: String,
    expires_at: DateTime<Utc>,
    nova: String,
}

impl OpenStack {
    pub fn new(
        endpoint: &str,
        region: Option<String>,
        secrets: Secrets,
        templates: Templates<Template>,
    ) -> Result<Self> {
        let keystone = http::url(endpoint)?.as_str().trim_end_matches('/').trim_end_matches("/v3").to_owned();
        credentials(&secrets)?;
        Ok(Self { http: http::client()?, keystone, region, secrets, templates, session: Mutex::default() })
    }

    async fn session(&self) -> Result<Session, Failure> {
        let mut kept = self.session.lock().await;
        if let Some(session) = kept.as_ref().filter(|session| session.expires_at > Utc::now() + TimeDelta::minutes(2)) {
            return Ok(session.clone());
        }
        let request = self.http.post(format!("{}/v3/auth/tokens", self.keystone)).json(&credentials(&self.secrets)?);
        let (_, token, answer) = send("Keystone", request, &[]).await?;
        let region = self.region.clone().or(self.secrets.find("OS_REGION_NAME")?).filter(|region| !region.is_empty());
        let is_ours = |it: &&Value| {
            it["interface"] == "public" && region.as_ref().is_none_or(|region| it["region_id"] == *region)
        };
        let compute = items(&answer["token"]["catalog"]).filter(|service| service["type"] == "compute");
        let nova =
            compute.flat_map(|service| items(&service["endpoints"])).find(is_ours).and_then(|it| it["url"].as_str());
        let nova =
            nova.ok_or(Failure::Refused("Keystone's catalog has no public compute endpoint in that region".into()))?;
        let expires_at = answer["token"]["expires_at"].as_str().and_then(|at| at.parse().ok()).unwrap_or_default();
        Ok(kept.insert(Session { token, expires_at, nova: nova.trim_end_matches('/').to_owned() }).clone())
    }

    async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Failure> {
        let ask = async |tolerated: &[StatusCode]| {
            let Session { token, nova, .. } = self.session().await?;
            let request = self.http.request(method.clone(), format!("{nova}{path}")).header("x-auth-token", token);
            send(
                "Nova",
                body.into_iter().fold(request.header("openstack-api-version", "compute 2.52"), RequestBuilder::json),
                tolerated,
            )
            .await
        };
        let gone = if method == Method::DELETE { StatusCode::NOT_FOUND } else { StatusCode::OK };
        http::patiently(|| async {
            match ask(&[StatusCode::UNAUTHORIZED, gone]).await? {
                // A token can be revoked before it expires.
                (StatusCode::UNAUTHORIZED, ..) => drop(self.session.lock().await.take()),
                (.., answer) => return Ok(answer),
            }
            Ok(ask(&[gone]).await?.2)
        })
        .await
    }
}

#[async_trait::async_trait]
impl Provider for OpenStack {
    async fn create(&self, order: &Order) -> Result<Instance, Failure> {
        let Template { image, flavor, networks, security_groups, key_name } = self.templates.of(&order.role);
        let each = |key: &str, values: &[String]| values.iter().map(|value| json!({ key: value })).collect::<Value>();
        let mut server = json!({
            "name": order.name, "imageRef": image, "flavorRef": flavor, "tags": [TAG, order.mark], "user_data": BASE64.encode(&order.user_data),
            "networks": if networks.is_empty() { "auto".into() } else { each("uuid", networks) },
        });
        if !security_groups.is_empty() {
            server["security_groups"] = each("name", security_groups);
        }
        if let Some(key_name) = key_name {
            server["key_name"] = key_name.as_str().into();
        }
        let answer = self.call(Method::POST, "/servers", Some(&json!({ "server": server }))).await?;
        let id = answer["server"]["id"].as_str().ok_or(Failure::Unknown("Nova named no server".into()))?;
        Ok(Instance { id: id.to_owned(), mark: order.mark.clone(), ..Instance::default() })
    }

    async fn list(&self) -> Result<Vec<Instance>, Failure> {
        let mut all = Vec::new();
        let mut marker = String::new();
        for _ in 0..http::MAX_PAGES {
            let answer = self.call(Method::GET, &format!("/servers/detail?tags={TAG}{marker}"), None).await?;
            let servers =
                answer["servers"].as_array().ok_or(Failure::Unknown("That is not how Nova answers".into()))?;
            all.extend(servers.iter().filter_map(instance));
            // By its marker, since the link itself may name a host that only Nova can reach.
            let has_more = items(&answer["servers_links"]).any(|link| link["rel"] == "next");
            let Some(last) = servers.last().and_then(|last| last["id"].as_str()).filter(|_| has_more) else {
                return Ok(all);
            };
            marker = format!("&marker={}", encoded(last));
        }
        Err(Failure::Unknown("Nova's list has no end".into()))
    }

    async fn destroy(&self, instance: &Instance) -> Result<(), Failure> {
        self.call(Method::DELETE, &format!("/servers/{}", encoded(&instance.id)), None).await.map(drop)
    }
}

/// An application credential if there is one, and else a password.
fn credentials(secrets: &Secrets) -> Result<Value> {
    if let Some(id) = secrets.find("OS_APPLICATION_CREDENTIAL_ID")? {
        let credential = json!({ "id": id, "secret": secrets.need("OS_APPLICATION_CREDENTIAL_SECRET")? });
        return Ok(
            json!({ "auth": { "identity": { "methods": ["application_credential"], "application_credential": credential } } }),
        );
    }
    let domain = |whose: &str| -> Result<Value> {
        let find = |part: &str| secrets.find(&format!("OS_{whose}_DOMAIN_{part}"));
        Ok(match (find("NAME")?, find("ID")?) {
            (None, Some(id)) => json!({ "id": id }),
            (name, _) => json!({ "name": name.as_deref().unwrap_or("Default") }),
        })
    };
    let user = json!({ "name": secrets.need("OS_USERNAME")?, "password": secrets.need("OS_PASSWORD")?, "domain": domain("USER")? });
    let project = match secrets.find("OS_PROJECT_ID")? {
        Some(id) => json!({ "id": id }),
        None => json!({ "name": secrets.need("OS_PROJECT_NAME")?, "domain": domain("PROJECT")? }),
    };
    Ok(
        json!({ "auth": { "identity": { "methods": ["password"], "password": { "user": user } }, "scope": { "project": project } } }),
    )
}

/// The status, the token in the answer's header, and its body.
async fn send(
    service: &str,
    request: RequestBuilder,
    tolerated: &[StatusCode],
) -> Result<(StatusCode, String, Value), Failure> {
    let response = request.send().await?;
    let token =
        response.headers().get("x-subject-token").and_then(|token| token.to_str().ok()).unwrap_or_default().to_owned();
    let status = response.status();
    let answer = serde_json::from_slice::<Value>(&http::body(response).await?).unwrap_or_default();
    if status.is_success() || tolerated.contains(&status) {
        return Ok((status, token, answer));
    }
    let message = answer.as_object().and_then(|fault| fault.values().next()?["message"].as_str()).unwrap_or_default();
    // A request that does not validate is quoted, and its user-data holds a token.
    let message = message.split(" Value: ").next().unwrap_or_default();
    Err(http::failure(status, format!("{service} answered {}. {message}", status.as_u16())))
}

fn instance(server: &Value) -> Option<Instance> {
    let mark = items(&server["tags"]).filter_map(Value::as_str).find(|tag| tag.starts_with(MARK_PREFIX))?;
    let first_address = || server["addresses"].as_object()?.values().next()?[0]["addr"].as_str().map(str::to_owned);
    let fault = || {
        thenward_model::core::text::shorten(
            server["fault"]["message"].as_str().unwrap_or("Nova could not start it"),
            500,
        )
    };
    let id = server["id"].as_str()?.to_owned();
    let status = server["status"].as_str()?;
    (!status.ends_with("DELETED")).then(|| Instance {
        id,
        mark: mark.to_owned(),
        address: first_address(),
        fault: (status == "ERROR").then(fault),
    })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn encoded(id: &str) -> String {
    form_urlencoded::byte_serialize(id.as_bytes()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_is_given_by_its_name_or_its_id() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (lines, of_user, of_project) in [
            ("", json!({ "name": "Default" }), json!({ "name": "Default" })),
            ("OS_USER_DOMAIN_NAME=corp\nOS_PROJECT_DOMAIN_ID=7f", json!({ "name": "corp" }), json!({ "id": "7f" })),
        ] {
            std::fs::write(&file, format!("OS_USERNAME=ops\nOS_PASSWORD=x\nOS_PROJECT_NAME=shop\n{lines}")).unwrap();
            let body = credentials(&Secrets(Some(file.path().into()))).unwrap();
            assert_eq!(body["auth"]["identity"]["password"]["user"]["domain"], of_user);
            assert_eq!(body["auth"]["scope"]["project"]["domain"], of_project);
        }
    }
}
