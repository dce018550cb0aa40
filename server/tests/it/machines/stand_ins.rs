//! Fakes of three clouds' APIs over one shared state, written from their references. Each fake pages, throttles, lags
//! and refuses.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Form, Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

pub const SECRET: &str = "the-right-secret";
pub const IMAGE: &str = "debian-13";
const PAGE: usize = 200;

pub type Shared = Arc<Mutex<World>>;
type Fields = BTreeMap<String, String>;

#[derive(Default)]
pub struct World {
    pub machines: Vec<Machine>,
    pub is_full: bool,
    /// The number of requests to refuse before the next is served.
    pub throttled: u32,
    /// The number of further polls for which a job stays pending.
    pub pending: u32,
    /// The token that Keystone last gave.
    pub token: u32,
    /// Whether Keystone's catalog has `https` URLs.
    pub has_tls: bool,
    /// The number of times that Nova was asked for a server by its id.
    pub lookups: u32,
    jobs: Vec<Result<Value, Refusal>>,
}

#[derive(Clone, Default)]
pub struct Machine {
    pub id: String,
    /// The machine's tag or name.
    pub mark: String,
    pub size: String,
    pub user_data: String,
    pub is_gone: bool,
    pub is_broken: bool,
    /// Whether Nova omits the machine from its list, and answers 500 for its id.
    pub is_in_down_cell: bool,
}

#[derive(Clone, Copy)]
enum Refusal {
    Quota,
    Image,
    NotFound,
}

impl World {
    fn create(&mut self, mark: &str, image: &str, size: &str, user_data: &str) -> Result<Machine, Refusal> {
        match () {
            () if image != IMAGE => return Err(Refusal::Image),
            () if self.is_full => return Err(Refusal::Quota),
            () => {}
        }
        let user_data = String::from_utf8(BASE64.decode(user_data).unwrap()).unwrap();
        let machine = Machine {
            id: format!("id-{}", self.machines.len()),
            mark: mark.into(),
            size: size.into(),
            user_data,
            ..Machine::default()
        };
        self.machines.push(machine.clone());
        Ok(machine)
    }

    fn destroy(&mut self, id: &str) -> Result<(), Refusal> {
        let machine = self.machines.iter_mut().find(|it| it.id == id && !it.is_gone).ok_or(Refusal::NotFound)?;
        machine.is_gone = true;
        Ok(())
    }

    fn is_throttled(&mut self) -> bool {
        let before = self.throttled;
        self.throttled = before.saturating_sub(1);
        before > 0
    }

    fn marked(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|it| it.mark.starts_with("thenward-"))
    }
}

pub fn cloudstack(world: Shared) -> Router {
    Router::new().route("/client/api", axum::routing::post(answer_as_cloudstack)).with_state(world)
}

pub fn openstack(world: Shared) -> Router {
    Router::new().fallback(answer_as_openstack).with_state(world)
}

pub fn ec2(world: Shared) -> Router {
    Router::new().fallback(answer_as_ec2).with_state(world)
}

fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).unwrap()
}

async fn answer_as_cloudstack(State(world): State<Shared>, Form(mut fields): Form<Fields>) -> Response {
    let mut world = world.lock().unwrap();
    let signature = fields.remove("signature").unwrap();
    let reply = |code, body: Value| {
        (status(code), Json(json!({ format!("{}response", fields["command"].to_lowercase()): body }))).into_response()
    };
    let refuse = |code, text: &str| reply(code, json!({ "errorcode": code, "errortext": text }));
    let encoded =
        |value: &String| form_urlencoded::byte_serialize(value.as_bytes()).collect::<String>().replace('+', "%20");
    let text = fields
        .iter()
        .map(|(name, value)| format!("{name}={}", encoded(value)))
        .collect::<Vec<_>>()
        .join("&")
        .to_lowercase();
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, SECRET.as_bytes());
    let is_fresh =
        chrono::DateTime::parse_from_str(&fields["expires"], "%Y-%m-%dT%H:%M:%S%z").unwrap() > chrono::Utc::now();
    if BASE64.encode(ring::hmac::sign(&key, text.as_bytes())) != signature || !is_fresh {
        return refuse(401, "unable to verify user credentials");
    } else if world.is_throttled() {
        return refuse(429, "The API limit was exceeded");
    }
    let describe = |it: &Machine| {
        let state = if it.is_gone {
            "Destroyed"
        } else if it.is_broken {
            "Error"
        } else {
            "Running"
        };
        json!({ "id": it.id, "name": it.mark, "state": state, "nic": [{ "ipaddress": "192.0.2.9" }] })
    };
    let job = match fields["command"].as_str() {
        "deployVirtualMachine" => world
            .create(&fields["name"], &fields["templateid"], &fields["serviceofferingid"], &fields["userdata"])
            .map(|machine| json!({ "virtualmachine": describe(&machine) })),
        "destroyVirtualMachine" => world.destroy(&fields["id"]).map(|()| json!({})),
        "listVirtualMachines" => {
            let [page, size] = ["page", "pagesize"].map(|name| fields[name].parse::<usize>().unwrap());
            let page: Vec<_> = world.marked().skip((page - 1) * size).take(size).map(describe).collect();
            return reply(
                200,
                if page.is_empty() {
                    json!({})
                } else {
                    json!({ "count": world.marked().count(), "virtualmachine": page })
                },
            );
        }
        _ if world.pending > 0 => {
            world.pending -= 1;
            return reply(200, json!({ "jobstatus": 0 }));
        }
        _ => {
            let failed =
                json!({ "jobstatus": 2, "jobresult": { "errorcode": 535, "errortext": "The quota is used up" } });
            let job = world.jobs[fields["jobid"].parse::<usize>().unwrap()].clone();
            return reply(200, job.map_or(failed, |result| json!({ "jobstatus": 1, "jobresult": result })));
        }
    };
    match job {
        Err(Refusal::Image) => refuse(431, "There is no such image"),
        Err(Refusal::NotFound) => refuse(431, "There is no such machine"),
        job => {
            world.jobs.push(job);
            reply(200, json!({ "jobid": (world.jobs.len() - 1).to_string() }))
        }
    }
}

async fn answer_as_openstack(
    State(world): State<Shared>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    Query(query): Query<Fields>,
    body: String,
) -> Response {
    let mut world = world.lock().unwrap();
    let body = serde_json::from_str::<Value>(&body).unwrap_or_default();
    let refuse =
        |code, text: &str| (status(code), Json(json!({ "error": { "code": code, "message": text } }))).into_response();
    if uri.path() == "/v3/auth/tokens" {
        if body["auth"]["identity"]["password"]["user"]["password"] != SECRET
            || body["auth"]["scope"]["project"]["name"] != "shop"
        {
            return refuse(401, "unable to verify user credentials");
        }
        world.token += 1;
        let scheme = if world.has_tls { "https" } else { "http" };
        let endpoint = |interface, region, path| {
            json!({
                "interface": interface,
                "region_id": region,
                "url": format!("{scheme}://{}/{path}", headers["host"].to_str().unwrap()),
            })
        };
        let endpoints = [
            endpoint("internal", "two", "wrong"),
            endpoint("public", "one", "wrong"),
            endpoint("public", "two", "nova/"),
            endpoint("public", "three", "wrong"),
            endpoint("internal", "three", "nova/"),
        ];
        let token = json!({
            "token": {
                "expires_at": "2999-01-01T00:00:00.000000Z",
                "catalog": [{ "type": "compute", "endpoints": endpoints }],
            },
        });
        return (status(201), [("x-subject-token", world.token.to_string())], Json(token)).into_response();
    } else if headers["x-auth-token"] != world.token.to_string() {
        return refuse(401, "The token is not valid");
    } else if world.is_throttled() {
        return refuse(429, "Too many requests");
    }
    assert_eq!(headers["openstack-api-version"], "compute 2.52");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let done = match (method, uri.path().strip_prefix("/nova/servers").unwrap()) {
        (Method::POST, "") => {
            let server = &body["server"];
            assert_eq!([&server["networks"], &server["tags"][0]], ["auto", "thenward"]);
            let made = world.create(
                &text(&server["tags"][1]),
                &text(&server["imageRef"]),
                &text(&server["flavorRef"]),
                &text(&server["user_data"]),
            );
            made.map(|it| {
                (status(202), Json(json!({ "server": { "id": it.id, "adminPass": "hunter2" } }))).into_response()
            })
        }
        (Method::DELETE, id) => world.destroy(&id[1..]).map(|()| status(204).into_response()),
        (Method::GET, path) if path != "/detail" => {
            world.lookups += 1;
            match world.machines.iter().find(|it| it.id == path[1..]) {
                Some(it) if it.is_in_down_cell => return refuse(500, "Unexpected API Error"),
                Some(it) if !it.is_gone => {
                    Ok(Json(json!({ "server": { "id": it.id, "status": "ACTIVE" } })).into_response())
                }
                _ => Err(Refusal::NotFound),
            }
        }
        _ => {
            let after = query
                .get("marker")
                .map_or(0, |marker| world.machines.iter().position(|it| it.id == *marker).unwrap() + 1);
            let describe = |it: &Machine| {
                let status = if it.is_broken { "ERROR" } else { "ACTIVE" };
                let addresses = json!({ "private": [{ "addr": "192.0.2.9" }] });
                json!({
                    "id": it.id,
                    "tags": ["thenward", it.mark],
                    "status": status,
                    "addresses": addresses,
                    "fault": { "message": "No valid host" },
                })
            };
            let page: Vec<_> = world.machines[after..]
                .iter()
                .filter(|it| !it.is_gone && !it.is_in_down_cell && it.mark.starts_with(&query["tags"]))
                .take(PAGE)
                .map(describe)
                .collect();
            let links = (page.len() == PAGE).then(|| json!([{ "rel": "next", "href": "http://nova.invalid/" }]));
            Ok(Json(json!({ "servers": page, "servers_links": links })).into_response())
        }
    };
    done.unwrap_or_else(|refusal| match refusal {
        Refusal::Quota => refuse(403, "The quota is used up"),
        Refusal::Image => refuse(400, "There is no such image"),
        Refusal::NotFound => {
            let fault = json!({ "itemNotFound": { "code": 404, "message": "There is no such machine" } });
            (status(404), Json(fault)).into_response()
        }
    })
}

/// Answers as EC2, for the cases that moto never produces. This fake uses the key's id as the secret.
async fn answer_as_ec2(State(world): State<Shared>, headers: HeaderMap, Form(fields): Form<Fields>) -> Response {
    let mut world = world.lock().unwrap();
    let action = &fields["Action"];
    let refuse = |code, kind: &str, text: &str| {
        (
            status(code),
            format!(
                "<Response><Errors><Error><Code>{kind}</Code><Message>{text}</Message></Error></Errors></Response>"
            ),
        )
            .into_response()
    };
    if !headers["authorization"].to_str().unwrap().contains(SECRET) {
        return refuse(401, "AuthFailure", "unable to verify user credentials");
    } else if world.is_throttled() {
        return refuse(503, "RequestLimitExceeded", "Request limit exceeded");
    }
    let describe = |it: &Machine| {
        let state = if it.is_gone || it.is_broken { "terminated" } else { "running" };
        let reason = if it.is_broken { "Server.InternalError" } else { "Client.UserInitiatedShutdown" };
        let tags = format!("<tagSet><item><key>thenward-mark</key><value>{}</value></item></tagSet>", it.mark);
        let rest = format!(
            "<instanceState><name>{state}</name></instanceState><stateReason><message>{reason}</message></stateReason>"
        );
        format!(
            "<instancesSet><item><instanceId>{}</instanceId>\
             <privateIpAddress>192.0.2.9</privateIpAddress>{rest}{tags}</item></instancesSet>",
            it.id
        )
    };
    let done = match action.as_str() {
        "RunInstances" => world
            .create(&fields["ClientToken"], &fields["ImageId"], &fields["InstanceType"], &fields["UserData"])
            .map(|it| describe(&it)),
        "TerminateInstances" => {
            Ok(world.destroy(&fields["InstanceId.1"]).map_or(String::new(), |()| "<instancesSet/>".into()))
        }
        _ => {
            let start = fields.get("NextToken").map_or(0, |token| token.parse().unwrap());
            let next =
                (world.marked().count() > start + PAGE).then(|| format!("<nextToken>{}</nextToken>", start + PAGE));
            Ok(world.marked().skip(start).take(PAGE).map(describe).chain(next).collect())
        }
    };
    match done {
        Ok(xml) => {
            format!(r#"<{action}Response xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">{xml}</{action}Response>"#)
                .into_response()
        }
        Err(Refusal::Quota) => refuse(400, "VcpuLimitExceeded", "The quota is used up"),
        Err(_) => refuse(400, "InvalidAMIID.NotFound", "There is no such image"),
    }
}
