//! Hands mail to the SMTP server of the config file's `[mail]`.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use lettre::message::Mailbox;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, CertificateStore, Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::{Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use serde::Deserialize;
use thenward_model::core::text::{shorten, without_os_codes};
use thenward_services::{Mail, MailFailure, MailSender};

use crate::config::read_text;
use crate::listeners::tls::parse_certificates;

/// The config file's `[mail]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MailConfig {
    pub host: String,
    pub port: Option<u16>,
    #[serde(default)]
    pub tls: Security,
    /// The sender's address, with or without a name.
    pub from: String,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    /// The only CAs to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
}

#[derive(Default, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Security {
    /// Nothing is sent unless the server offers STARTTLS.
    #[default]
    Starttls,
    /// The connection is encrypted from its start.
    Implicit,
    None,
}

pub struct SmtpSender {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

impl SmtpSender {
    /// `own_name` is the name with which this server greets the SMTP server.
    pub fn new(config: &MailConfig, own_name: &str) -> anyhow::Result<Self> {
        let from = config.from.parse().context("Under [mail], “from” is not an address")?;
        let (tls, usual_port) = match config.tls {
            Security::Starttls => (Tls::Required(tls_parameters(config)?), 587),
            Security::Implicit => (Tls::Wrapper(tls_parameters(config)?), 465),
            Security::None => (Tls::None, 25),
        };
        let mut builder = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&config.host)
            .port(config.port.unwrap_or(usual_port))
            .hello_name(ClientId::Domain(own_name.to_owned()))
            .tls(tls);
        match (&config.user, &config.password_file) {
            (Some(user), Some(file)) => {
                ensure!(config.tls != Security::None, "Under [mail], a password is never sent with tls = \"none\"");
                let password = read_text(file)?.trim_end_matches(['\r', '\n']).to_owned();
                builder = builder.credentials(Credentials::new(user.clone(), password));
            }
            (None, None) => {}
            _ => bail!("Under [mail], give both “user” and “password_file”, or neither"),
        }
        Ok(Self { transport: builder.build(), from })
    }

    fn compose(&self, mail: Mail) -> anyhow::Result<Message> {
        let mut builder = Message::builder()
            .from(self.from.clone())
            .message_id(Some(format!("<{}@{}>", mail.key, self.from.email.domain())))
            .subject(mail.subject)
            .header(ContentType::TEXT_PLAIN)
            .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into()));
        for address in mail.to {
            builder = builder.to(Mailbox::new(None, address.parse()?));
        }
        Ok(builder.body(mail.text)?)
    }
}

#[async_trait::async_trait]
impl MailSender for SmtpSender {
    fn check_address(&self, address: &str) -> Result<(), String> {
        address.parse::<Address>().map(drop).map_err(|_| format!("“{}” is not a mail address", shorten(address, 80)))
    }

    async fn send(&self, mail: Mail) -> Result<(), MailFailure> {
        let timeout = mail.timeout;
        let failure =
            |why: String, is_permanent| MailFailure { why: shorten(&without_os_codes(&why), 300), is_permanent };
        let message = self.compose(mail).map_err(|error| failure(format!("The mail cannot be sent: {error}"), true))?;
        match tokio::time::timeout(timeout, self.transport.send(message)).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => {
                Err(failure(format!("The SMTP server did not accept the mail: {error}"), error.is_permanent()))
            }
            Err(_) => Err(failure("The SMTP server did not answer in time".into(), false)),
        }
    }
}

fn tls_parameters(config: &MailConfig) -> anyhow::Result<TlsParameters> {
    let mut builder = TlsParameters::builder(config.host.clone());
    if let Some(path) = &config.ca_file {
        builder = builder.certificate_store(CertificateStore::None);
        for root in parse_certificates(path, &read_text(path)?)? {
            builder = builder.add_root_certificate(Certificate::from_der(root.to_vec())?);
        }
    }
    builder.build_rustls().context("Under [mail], TLS cannot be set up")
}
