//! One suite for each cloud's client, against its stand-in.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use thenward_cloud::aws::Keys;
use thenward_cloud::cloudstack::CloudStack;
use thenward_cloud::ec2::Ec2;
use thenward_cloud::openstack::OpenStack;
use thenward_cloud::provider::{Failure, Order, Provider, Secrets, Templates};

use super::stand_ins::{self, IMAGE, Machine, SECRET, Shared};
use crate::harness::receiver::serve;
use crate::harness::{Site, until};

/// Builds a provider's templates. `image` and `size` are the names that the cloud uses for those two settings.
fn templates<T: serde::de::DeserializeOwned>(image: &str, size: &str, mut more: Value) -> Templates<T> {
    more[image] = IMAGE.into();
    more[size] = "small".into();
    more["roles"] = json!({ "db": { size: "large" }, "odd": { image: "absent" } });
    Templates::read(more.as_object().unwrap().clone()).unwrap()
}

async fn suite<P: Provider>(routes: fn(Shared) -> axum::Router, credentials: &str, open: impl Fn(&str, &Path) -> P) {
    let world = Shared::default();
    let file = tempfile::NamedTempFile::new().unwrap();
    let url = format!("http://127.0.0.1:{}", serve(routes(world.clone())).await);
    let order = |role: &str| Order {
        mark: format!("thenward-{role}"),
        name: "web-1".into(),
        role: role.into(),
        user_data: "#!/bin/sh\necho '~ é+&='".into(),
    };
    let refusal = async |provider: &P, role| match provider.create(&order(role)).await {
        Err(Failure::Refused(why)) => why,
        other => panic!("{other:?}"),
    };
    std::fs::write(&file, credentials.replace("SECRET_HERE", "a-wrong-secret")).unwrap();
    let provider = open(&url, file.path());
    let why = refusal(&provider, "web").await;
    assert!(why.ends_with("unable to verify user credentials") && !why.contains("a-wrong-secret"), "{why}");
    std::fs::write(&file, credentials.replace("SECRET_HERE", SECRET)).unwrap();
    assert_eq!(provider.list().await, Ok(Vec::new()));
    assert!(refusal(&provider, "odd").await.ends_with("There is no such image"));
    world.lock().unwrap().is_full = true;
    assert!(refusal(&provider, "web").await.ends_with("The quota is used up"));

    // Our machines come after several pages of others, some of them somebody else's. The cloud is also slow and busy,
    // and has dropped its token.
    {
        let mut world = world.lock().unwrap();
        let filler = |number: usize| Machine {
            id: format!("old-{number}"),
            mark: format!("{}-{number}", ["theirs", "thenward"][number % 2]),
            ..Machine::default()
        };
        world.machines.extend((0..2000).map(filler));
        world.is_full = false;
        world.throttled = 2;
        world.pending = 2;
        world.token = 99;
    }
    let web = provider.create(&order("web")).await.unwrap();
    let db = provider.create(&order("db")).await.unwrap();
    let made = world.lock().unwrap().machines[2000..].to_vec();
    assert_eq!(
        made.iter().map(|it| (&*it.size, &*it.user_data)).collect::<Vec<_>>(),
        ["small", "large"].map(|size| (size, "#!/bin/sh\necho '~ é+&='"))
    );
    world.lock().unwrap().machines[2001].is_broken = true;
    let listed = provider.list().await.unwrap();
    assert_eq!(listed.len(), 1002);
    assert_eq!(
        (&listed[1000].id, &*listed[1000].mark, listed[1000].address.as_deref()),
        (&web.id, "thenward-web", Some("192.0.2.9"))
    );
    assert!(listed[1000].fault.is_none() && listed[1001].fault.is_some() && listed[1001].id == db.id);

    for _ in 0..2 {
        assert_eq!(provider.destroy(&web).await, Ok(()));
    }
    assert!(provider.list().await.unwrap().iter().all(|it| it.id != web.id));
    assert_eq!(world.lock().unwrap().machines.iter().filter(|it| it.is_gone).count(), 1);

    let unreachable = open(&format!("http://127.0.0.1:{}", crate::harness::free_port()), file.path());
    assert!(matches!(unreachable.create(&order("web")).await, Err(Failure::Unknown(_))));
}

#[tokio::test]
async fn cloudstack() {
    suite(stand_ins::cloudstack, "CLOUDSTACK_KEY=Ours\nCLOUDSTACK_SECRET=SECRET_HERE", |url, file| {
        CloudStack::new(
            &format!("{url}/client/api"),
            Secrets(Some(file.into())),
            templates("template", "offering", json!({ "zone": "z" })),
        )
        .unwrap()
    })
    .await;
}

#[tokio::test]
async fn openstack() {
    suite(
        stand_ins::openstack,
        "export OS_USERNAME=ops\nexport OS_PASSWORD='SECRET_HERE'\nexport OS_PROJECT_NAME=shop",
        |url, file| {
            OpenStack::new(
                &format!("{url}/v3/"),
                Some("two".into()),
                Secrets(Some(file.into())),
                templates("image", "flavor", json!({})),
            )
            .unwrap()
        },
    )
    .await;
}

#[tokio::test]
async fn openstack_s_region_may_come_from_the_openrc() {
    let openrc = "OS_USERNAME=ops\nOS_PASSWORD=SECRET_HERE\nOS_PROJECT_NAME=shop\nexport OS_REGION_NAME=\"two\"";
    suite(stand_ins::openstack, openrc, |url, file| {
        OpenStack::new(url, None, Secrets(Some(file.into())), templates("image", "flavor", json!({}))).unwrap()
    })
    .await;
}

#[tokio::test]
async fn openstack_s_interface_comes_from_the_openrc() {
    let openrc = "OS_USERNAME=ops\nOS_PASSWORD=SECRET_HERE\nOS_PROJECT_NAME=shop\nexport OS_INTERFACE=internalURL";
    suite(stand_ins::openstack, openrc, |url, file| {
        let secrets = Secrets(Some(file.into()));
        OpenStack::new(url, Some("three".into()), secrets, templates("image", "flavor", json!({}))).unwrap()
    })
    .await;
}

/// Serves `routes` on loopback with a self-signed certificate. Returns the port, and the certificate as PEM.
async fn serve_with_tls(routes: axum::Router) -> (u16, String) {
    let plain_port = serve(routes).await;
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let config = rustls::ServerConfig::builder_with_provider(thenward_agent::crypto_provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key)
        .unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(mut secure) = acceptor.accept(stream).await else { continue };
            let mut plain = tokio::net::TcpStream::connect(("127.0.0.1", plain_port)).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut secure, &mut plain).await });
        }
    });
    (port, identity.cert.pem())
}

#[tokio::test]
async fn openstack_trusts_the_ca_file_that_the_openrc_names() {
    let world = Shared::default();
    world.lock().unwrap().has_tls = true;
    let (port, certificate) = serve_with_tls(stand_ins::openstack(world)).await;
    let folder = tempfile::tempdir().unwrap();
    let openrc = folder.path().join("openrc");
    let login = format!("OS_USERNAME=ops\nOS_PASSWORD={SECRET}\nOS_PROJECT_NAME=shop\nOS_REGION_NAME=two");
    std::fs::write(&openrc, &login).unwrap();
    let url = format!("https://127.0.0.1:{port}");
    let secrets = Secrets(Some(openrc.clone()));
    let provider = OpenStack::new(&url, None, secrets, templates("image", "flavor", json!({}))).unwrap();
    let why = provider.list().await.unwrap_err().to_string();
    assert!(why.contains("certificate"), "{why}");

    std::fs::write(folder.path().join("ca.pem"), certificate).unwrap();
    std::fs::write(&openrc, format!("{login}\nexport OS_CACERT=ca.pem")).unwrap();
    assert_eq!(provider.list().await, Ok(Vec::new()));
}

#[tokio::test]
async fn a_machine_in_a_cell_that_is_down_is_kept_until_nova_answers_404() {
    let world = Shared::default();
    let port = serve(stand_ins::openstack(world.clone())).await;
    let mut site = Site::start().await;
    site.write("openrc", &format!("OS_USERNAME=ops\nOS_PASSWORD={SECRET}\nOS_PROJECT_NAME=shop"));
    site.configure(&format!(
        "[providers.east]\nkind = 'openstack'\nendpoint = 'http://127.0.0.1:{port}'\nregion = 'two'\n\
         credentials_file = 'openrc'\nimage = '{IMAGE}'\nflavor = 'small'\nsettles_in = '1s'"
    ))
    .await;
    // No agent enrols, so the machine is stranded and only the provider can say whether it exists.
    site.api.run("steps: { it: { provision: east, role: web, within: 2s } }", "failed").await;
    let stranded = async || site.api.ok("machines?state=stranded").await["items"].get(0).cloned();
    until("it has an id", async || stranded().await.filter(|it| it["instance"].is_string())).await;

    world.lock().unwrap().machines[0].is_in_down_cell = true;
    until("it is looked up twice", async || (world.lock().unwrap().lookups >= 2).then_some(())).await;
    assert!(stranded().await.is_some());

    {
        let mut world = world.lock().unwrap();
        world.machines[0].is_in_down_cell = false;
        world.machines[0].is_gone = true;
    }
    let events = site.api.until_events("machine.failed", 1).await;
    assert!(events[0].ends_with("The provider no longer lists the machine"), "{events:?}");
}

#[tokio::test]
async fn ec2_s_keys_may_come_from_a_credential_process() {
    let profile = concat!(
        "[default]\n",
        r#"credential_process = echo '{"Version": 1, "AccessKeyId": "SECRET_HERE", "SecretAccessKey": "x"}'"#,
    );
    suite(stand_ins::ec2, profile, |url, file| {
        let keys = Keys { file: Some(file.into()), profile: Some("default".into()), standard_chain: false };
        Ec2::new("us-east-1".into(), Some(url), keys, templates("image", "instance_type", json!({}))).unwrap()
    })
    .await;
}

#[tokio::test]
async fn ec2() {
    suite(stand_ins::ec2, "[default]\naws_access_key_id = SECRET_HERE\naws_secret_access_key = x", |url, file| {
        Ec2::new(
            "us-east-1".into(),
            Some(url),
            Keys { file: Some(file.into()), ..Keys::default() },
            templates("image", "instance_type", json!({})),
        )
        .unwrap()
    })
    .await;
}

#[cfg(feature = "lab")]
#[test]
fn cloudstack_s_signatures_are_those_of_cs_but_for_a_tilde() {
    let sign = concat!(
        "import cs, json, sys\n",
        "for fields in json.loads(sys.argv[1]):\n",
        "  cs.CloudStack('http://127.0.0.1:1', 'key', 'sécret')._sign(fields)\n",
        "  print(fields['signature'])",
    );
    let mut random = fastrand::Rng::with_seed(7);
    let alphabet: Vec<_> = (' '..'~').chain(['é', '€', '\n']).collect();
    let mut text = || (0..20).map(|_| *random.choice(&alphabet).unwrap()).collect::<String>();
    let mut cases: Vec<_> =
        (0..100).map(|_| json!({ "apiKey": text(), "apia": text(), "Zone": text(), "tags[0].key": text() })).collect();
    cases.push(json!({ "name": "~" }));
    let python = format!("{}/bin/python", std::env::var("PEERS_VENV").unwrap());
    let output = std::process::Command::new(python).args(["-c", sign, &json!(cases).to_string()]).output().unwrap();
    let theirs = String::from_utf8(output.stdout).unwrap();
    let agrees = |(case, theirs): (&Value, &str)| {
        let fields =
            case.as_object().unwrap().iter().map(|(name, value)| (name.as_str(), value.as_str().unwrap())).collect();
        thenward_cloud::cloudstack::signature(&fields, "sécret") == theirs
    };
    let agreement: Vec<_> = cases.iter().zip(theirs.lines()).map(agrees).collect();
    assert_eq!(agreement, [vec![true; 100], vec![false]].concat(), "{}", String::from_utf8_lossy(&output.stderr));
}
