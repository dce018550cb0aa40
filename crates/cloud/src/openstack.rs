//! The provider for OpenStack. Keystone issues tokens, and Nova runs the machines, which it calls servers.
//!
//! A machine's [mark](Order::mark) is stored as one of its tags.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use chrono::{DateTime, TimeDelta, Utc};
use reqwest::{Certificate, Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use thenward_model::core::text::shorten;
use thenward_model::machines::machine::MARK_PREFIX;
use tokio::sync::Mutex;

use crate::provider::{Failure, Instance, Order, Provider, Secrets, Templates};
use crate::{Error, Result, files, http};

/// A tag that every machine from Thenward has beside its mark, so that one query lists them all.
const COMMON_TAG: &str = "thenward";

/// The settings of a new server.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Template {
    image: String,
    flavor: String,
    /// The UUIDs of the networks to join. If there are none, Nova chooses.
    #[serde(default)]
    networks: Vec<String>,
    #[serde(default)]
    security_groups: Vec<String>,
    key_name: Option<String>,
}

/// A client of one OpenStack project.
pub struct OpenStack {
    /// Keystone's URL, without `/v3`.
    keystone: String,
    region: Option<String>,
    secrets: Secrets,
    templates: Templates<Template>,
    /// The current session, which is reused until shortly before it expires.
    session: Mutex<Option<Session>>,
}

/// A token from Keystone, and the Nova endpoint that came with it.
#[derive(Clone)]
struct Session {
    /// The client that logged in. Each login builds one, so that a new `OS_CACERT` needs no restart.
    http: reqwest::Client,
    token: String,
    expires_at: DateTime<Utc>,
    /// Nova's URL, without a final slash.
    nova: String,
}

/// An answer from Keystone or Nova.
struct Answer {
    status: StatusCode,
    /// The header `X-Subject-Token`, in which Keystone returns a new token. It is empty in other answers.
    token: String,
    body: Value,
}

impl OpenStack {
    /// Makes a client for the Keystone at `endpoint`. It fails at once if `secrets` is incomplete or invalid.
    pub fn new(
        endpoint: &str,
        region: Option<String>,
        secrets: Secrets,
        templates: Templates<Template>,
    ) -> Result<Self> {
        let keystone = http::url(endpoint)?.as_str().trim_end_matches('/').trim_end_matches("/v3").to_owned();
        login_body(&secrets)?;
        interface(&secrets)?;
        http_client(&secrets)?;
        Ok(Self { keystone, region, secrets, templates, session: Mutex::default() })
    }

    /// Returns the current session, after logging in if there is none or it is about to expire.
    async fn session(&self) -> Result<Session, Failure> {
        let mut cached = self.session.lock().await;
        if let Some(session) = cached.as_ref().filter(|session| session.expires_at > Utc::now() + TimeDelta::minutes(2))
        {
            return Ok(session.clone());
        }
        let http = http_client(&self.secrets)?;
        let interface = interface(&self.secrets)?;
        let region = match &self.region {
            Some(region) => Some(region.clone()).filter(|region| !region.is_empty()),
            None => self.secrets.find("OS_REGION_NAME")?,
        };
        let request = http.post(format!("{}/v3/auth/tokens", self.keystone)).json(&login_body(&self.secrets)?);
        let Answer { token, body, .. } = send("Keystone", request, &[]).await?;
        let nova = nova_url(&body["token"]["catalog"], interface, region.as_deref()).ok_or_else(|| {
            Failure::Refused(format!("Keystone's catalog has no {interface} compute endpoint in the configured region"))
        })?;
        let expires_at = body["token"]["expires_at"].as_str().and_then(|at| at.parse().ok()).unwrap_or_default();
        let session = Session { http, token, expires_at, nova: nova.trim_end_matches('/').to_owned() };
        *cached = Some(session.clone());
        Ok(session)
    }

    /// Sends a request to Nova, retrying while it is throttled, and returns the answer's body.
    async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Failure> {
        self.call_accepting(StatusCode::OK, method, path, body).await
    }

    /// Sends a request about one server. If there is no such server, it returns the body of that answer.
    async fn call_on_server(&self, method: Method, id: &str) -> Result<Value, Failure> {
        self.call_accepting(StatusCode::NOT_FOUND, method, &format!("/servers/{}", url_encode(id)), None).await
    }

    async fn call_accepting(
        &self,
        also_accepted: StatusCode,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, Failure> {
        let send_to_nova = async |tolerated: &[StatusCode]| {
            let Session { http, token, nova, .. } = self.session().await?;
            let mut request = http
                .request(method.clone(), format!("{nova}{path}"))
                .header("x-auth-token", token)
                .header("openstack-api-version", "compute 2.52");
            if let Some(body) = body {
                request = request.json(body);
            }
            send("Nova", request, tolerated).await
        };
        http::retry_while_throttled(|| async {
            let answer = send_to_nova(&[StatusCode::UNAUTHORIZED, also_accepted]).await?;
            if answer.status != StatusCode::UNAUTHORIZED {
                return Ok(answer.body);
            }
            // A token can be revoked before it expires, so the request is tried once more with a new one.
            *self.session.lock().await = None;
            Ok(send_to_nova(&[also_accepted]).await?.body)
        })
        .await
    }
}

#[async_trait::async_trait]
impl Provider for OpenStack {
    async fn create(&self, order: &Order) -> Result<Instance, Failure> {
        let Template { image, flavor, networks, security_groups, key_name } = self.templates.of(&order.role);
        let objects =
            |key: &str, values: &[String]| values.iter().map(|value| json!({ key: value })).collect::<Value>();
        let mut server = json!({
            "name": order.name,
            "imageRef": image,
            "flavorRef": flavor,
            "tags": [COMMON_TAG, order.mark],
            "user_data": BASE64.encode(&order.user_data),
            "networks": if networks.is_empty() { "auto".into() } else { objects("uuid", networks) },
        });
        if !security_groups.is_empty() {
            server["security_groups"] = objects("name", security_groups);
        }
        if let Some(key_name) = key_name {
            server["key_name"] = key_name.as_str().into();
        }
        let answer = self.call(Method::POST, "/servers", Some(&json!({ "server": server }))).await?;
        let id = answer["server"]["id"].as_str().ok_or(Failure::Unknown("Nova's response has no server id".into()))?;
        Ok(Instance { id: id.to_owned(), mark: order.mark.clone(), ..Instance::default() })
    }

    async fn list(&self) -> Result<Vec<Instance>, Failure> {
        let mut all = Vec::new();
        let mut marker = String::new();
        for _ in 0..http::MAX_PAGES {
            let answer = self.call(Method::GET, &format!("/servers/detail?tags={COMMON_TAG}{marker}"), None).await?;
            let servers = answer["servers"]
                .as_array()
                .ok_or(Failure::Unknown("The response is not a valid Nova response".into()))?;
            all.extend(servers.iter().filter_map(read_instance));
            // The next page is requested by a marker, because Nova's own link may name a host that only Nova can reach.
            let has_more = items(&answer["servers_links"]).any(|link| link["rel"] == "next");
            let Some(last) = servers.last().and_then(|last| last["id"].as_str()).filter(|_| has_more) else {
                return Ok(all);
            };
            marker = format!("&marker={}", url_encode(last));
        }
        Err(Failure::Unknown("Nova's list of servers has too many pages".into()))
    }

    async fn destroy(&self, instance: &Instance) -> Result<(), Failure> {
        self.call_on_server(Method::DELETE, &instance.id).await?;
        Ok(())
    }

    /// By default, Nova leaves the servers of a cell that is down out of its list, and reports no error.
    fn sees_all(&self) -> bool {
        false
    }

    /// Nova answers 500 for a server whose cell is down. Its 404 has the key `itemNotFound`, which a proxy's lacks.
    async fn is_gone(&self, id: &str) -> Result<bool, Failure> {
        let answer = self.call_on_server(Method::GET, id).await?;
        Ok(answer.get("itemNotFound").is_some() || answer["server"]["status"].as_str().is_some_and(is_deleted))
    }
}

/// Builds an HTTP client. If `OS_CACERT` is set, the client trusts only the certificates in that file.
fn http_client(secrets: &Secrets) -> Result<reqwest::Client> {
    let Some(path) = secrets.find_path("OS_CACERT")? else { return http::client() };
    let text = files::read_text(&path).map_err(|why| Error(format!("In OS_CACERT: {why}")))?;
    let invalid = || Error(format!("In OS_CACERT: {} is not a file of PEM certificates", path.display()));
    let certificates = Certificate::from_pem_bundle(text.as_bytes()).ok().filter(|all| !all.is_empty());
    let mut builder = http::builder().tls_built_in_root_certs(false);
    for certificate in certificates.ok_or_else(invalid)? {
        builder = builder.add_root_certificate(certificate);
    }
    builder.build().map_err(|_| invalid())
}

/// Returns the kind of endpoint that `OS_INTERFACE` selects. Older files write `internal` as `internalURL`.
fn interface(secrets: &Secrets) -> Result<&'static str> {
    let Some(written) = secrets.find("OS_INTERFACE")? else { return Ok("public") };
    let name = written.strip_suffix("URL").unwrap_or(&written);
    let known = ["public", "internal", "admin"].into_iter().find(|known| known.eq_ignore_ascii_case(name));
    known.ok_or_else(|| Error("OS_INTERFACE must be public, internal or admin".into()))
}

/// Finds the first compute endpoint on `interface` in Keystone's catalog of services, within `region` if one is given.
fn nova_url<'a>(catalog: &'a Value, interface: &str, region: Option<&str>) -> Option<&'a str> {
    let compute_services = items(catalog).filter(|service| service["type"] == "compute");
    let endpoint = compute_services.flat_map(|service| items(&service["endpoints"])).find(|endpoint| {
        endpoint["interface"] == interface && region.is_none_or(|region| endpoint["region_id"] == region)
    })?;
    endpoint["url"].as_str()
}

/// Builds the body of a login to Keystone, with an application credential if there is one, and else with a password.
fn login_body(secrets: &Secrets) -> Result<Value> {
    if let Some(id) = secrets.find("OS_APPLICATION_CREDENTIAL_ID")? {
        let credential = json!({ "id": id, "secret": secrets.need("OS_APPLICATION_CREDENTIAL_SECRET")? });
        let identity = json!({ "methods": ["application_credential"], "application_credential": credential });
        return Ok(json!({ "auth": { "identity": identity } }));
    }
    let domain = |whose: &str| -> Result<Value> {
        let find = |part: &str| secrets.find(&format!("OS_{whose}_DOMAIN_{part}"));
        Ok(match (find("NAME")?, find("ID")?) {
            (None, Some(id)) => json!({ "id": id }),
            (name, _) => json!({ "name": name.as_deref().unwrap_or("Default") }),
        })
    };
    let user = json!({
        "name": secrets.need("OS_USERNAME")?,
        "password": secrets.need("OS_PASSWORD")?,
        "domain": domain("USER")?,
    });
    let project = match secrets.find("OS_PROJECT_ID")? {
        Some(id) => json!({ "id": id }),
        None => json!({ "name": secrets.need("OS_PROJECT_NAME")?, "domain": domain("PROJECT")? }),
    };
    let identity = json!({ "methods": ["password"], "password": { "user": user } });
    Ok(json!({ "auth": { "identity": identity, "scope": { "project": project } } }))
}

/// Sends a request. An error status is a failure unless it is `tolerated`. `service` names the recipient in messages.
async fn send(service: &str, request: RequestBuilder, tolerated: &[StatusCode]) -> Result<Answer, Failure> {
    let response = request.send().await?;
    let token =
        response.headers().get("x-subject-token").and_then(|token| token.to_str().ok()).unwrap_or_default().to_owned();
    let status = response.status();
    let body = serde_json::from_slice::<Value>(&http::read_body(response).await?).unwrap_or_default();
    if status.is_success() || tolerated.contains(&status) {
        return Ok(Answer { status, token, body });
    }
    let message = body.as_object().and_then(|fault| fault.values().next()?["message"].as_str()).unwrap_or_default();
    // Nova quotes a request that does not validate. The quotation is cut off, because the user-data holds a token.
    let message = message.split(" Value: ").next().unwrap_or_default();
    Err(http::failure(status, format!("{service} answered {}. {message}", status.as_u16())))
}

/// Converts a server in Nova's list. Returns `None` if it has no mark, or has been deleted.
fn read_instance(server: &Value) -> Option<Instance> {
    let mark = items(&server["tags"]).filter_map(Value::as_str).find(|tag| tag.starts_with(MARK_PREFIX))?;
    let first_address = || server["addresses"].as_object()?.values().next()?[0]["addr"].as_str().map(str::to_owned);
    let fault = || shorten(server["fault"]["message"].as_str().unwrap_or("Nova could not start the machine"), 500);
    let id = server["id"].as_str()?.to_owned();
    let status = server["status"].as_str()?;
    (!is_deleted(status)).then(|| Instance {
        id,
        mark: mark.to_owned(),
        address: first_address(),
        fault: (status == "ERROR").then(fault),
    })
}

/// Whether a server's status is `DELETED` or `SOFT_DELETED`.
fn is_deleted(status: &str) -> bool {
    status.ends_with("DELETED")
}

/// Returns the items of an array. Any other value has none.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn url_encode(id: &str) -> String {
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
            let body = login_body(&Secrets(Some(file.path().into()))).unwrap();
            assert_eq!(body["auth"]["identity"]["password"]["user"]["domain"], of_user);
            assert_eq!(body["auth"]["scope"]["project"]["domain"], of_project);
        }
    }

    #[test]
    fn a_bad_interface_or_ca_file_is_refused_by_name() {
        let folder = tempfile::tempdir().unwrap();
        let openrc = folder.path().join("openrc");
        let broken = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        std::fs::write(folder.path().join("broken.pem"), broken).unwrap();
        let secrets = Secrets(Some(openrc.clone()));
        for (line, cause) in [
            ("OS_INTERFACE=private", "OS_INTERFACE must be public, internal or admin"),
            ("OS_CACERT=absent.pem", "In OS_CACERT: Cannot read"),
            ("OS_CACERT=openrc", "openrc is not a file of PEM certificates"),
            ("OS_CACERT=broken.pem", "broken.pem is not a file of PEM certificates"),
        ] {
            std::fs::write(&openrc, line).unwrap();
            let why = interface(&secrets).and(http_client(&secrets)).unwrap_err().0;
            assert!(why.contains(cause), "{why}");
        }
    }
}
