//! Chooses where AWS credentials come from. The choice reads files and variables, and contacts nothing.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use aws_credential_types::Credentials;
use reqwest::Url;

use super::Keys;
use crate::{Error, Result, files, http};

const INSTANCE_METADATA_IPV4: &str = "http://169.254.169.254";
const INSTANCE_METADATA_IPV6: &str = "http://[fd00:ec2::254]";
const ECS_AGENT: &str = "http://169.254.170.2";
/// The hosts of the agents of ECS and EKS. Apart from loopback, only they may serve a container's keys without TLS.
const CONTAINER_AGENT_HOSTS: [&str; 3] = ["169.254.170.2", "169.254.170.23", "fd00:ec2::23"];
/// The settings with which a profile gets its keys in a way that is not supported.
const UNSUPPORTED_SETTINGS: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

/// Looks up an environment variable. An empty variable counts as unset.
pub(super) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Where credentials come from. The type is not `Debug`, since it may hold a secret.
#[derive(Clone, PartialEq)]
pub(super) enum Source {
    /// Keys that are written in a file or in the environment.
    Static(Credentials),
    /// A `credential_process`, which prints keys.
    Process { program: String, arguments: Vec<String> },
    /// A token that STS exchanges for a role's keys.
    WebIdentity { sts: Url, token_file: PathBuf, role: String, session_name: String },
    /// The endpoint that ECS or EKS gives to a container. `token_file` takes precedence over `token`.
    Container { url: Url, token_file: Option<PathBuf>, token: Option<String> },
    /// The metadata service of the EC2 instance on which the server runs.
    InstanceMetadata(Url),
}

/// A profile's settings that are not empty, by their names in lower case.
type Profile = BTreeMap<String, String>;

/// Chooses the source for `keys`. Only the standard chain can choose a metadata address.
pub(super) fn choose(keys: &Keys, region: &str, variable: Variables<'_>) -> Result<Source> {
    let chooser = Chooser { keys, region, variable };
    match (&keys.file, keys.standard_chain) {
        (Some(_), true) => Err(Error("Give credentials_file or standard_chain, but not both".into())),
        (Some(file), false) => chooser.only_file(file),
        (None, true) => chooser.standard_chain(),
        (None, false) => match (chooser.environment_keys(), variable("AWS_SHARED_CREDENTIALS_FILE")) {
            (Some(source), _) => Ok(source),
            (None, Some(file)) => chooser.only_file(file.as_ref()),
            (None, None) => Err(Error(
                "There are no AWS keys: give credentials_file, set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
                 or set standard_chain = true to use the role of this instance or container"
                    .into(),
            )),
        },
    }
}

struct Chooser<'a> {
    keys: &'a Keys,
    region: &'a str,
    variable: Variables<'a>,
}

impl Chooser<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        (self.variable)(name)
    }

    fn named_profile(&self) -> Option<String> {
        self.keys.profile.clone().or_else(|| self.variable("AWS_PROFILE"))
    }

    fn only_file(&self, path: &Path) -> Result<Source> {
        let name = self.named_profile().unwrap_or("default".into());
        let fault = |why: String| Error(format!("Cannot use {}: {why}", path.display()));
        let profile = read_profile(path, &name)?.ok_or_else(|| fault(format!("it has no [{name}]")))?;
        let source = self.profile_source(&profile).map_err(|why| fault(format!("[{name}] {why}")))?;
        source.ok_or_else(|| fault(format!("[{name}] has no aws_access_key_id or credential_process")))
    }

    /// Takes the first source that is set up, in the order of AWS's own tools.
    ///
    /// A source that is set up wrongly is an error. The next source is not tried, since it may be another identity.
    fn standard_chain(&self) -> Result<Source> {
        // A profile in the config file overrides the environment, as `--profile` does for AWS's tools.
        if self.keys.profile.is_none() {
            if let Some(source) = self.environment_keys() {
                return Ok(source);
            }
            if self.variable("AWS_ACCESS_KEY_ID").is_some() {
                return Err(Error("AWS_ACCESS_KEY_ID is set without AWS_SECRET_ACCESS_KEY".into()));
            }
            if let Some(token_file) = self.variable("AWS_WEB_IDENTITY_TOKEN_FILE") {
                let role = self.variable("AWS_ROLE_ARN");
                let role = role.ok_or(Error("AWS_WEB_IDENTITY_TOKEN_FILE is set without AWS_ROLE_ARN".into()))?;
                return self.web_identity(token_file, role, self.variable("AWS_ROLE_SESSION_NAME"));
            }
        }
        if let Some(source) = self.shared_files()? {
            return Ok(source);
        }
        match self.container()? {
            Some(source) => Ok(source),
            None => self.instance_metadata(),
        }
    }

    fn environment_keys(&self) -> Option<Source> {
        let id = self.variable("AWS_ACCESS_KEY_ID")?;
        let secret = self.variable("AWS_SECRET_ACCESS_KEY")?;
        Some(Source::Static(Credentials::new(id, secret, self.variable("AWS_SESSION_TOKEN"), None, "environment")))
    }

    /// Reads the profile from `~/.aws/config` and `~/.aws/credentials`. A setting in the second overrides the first.
    fn shared_files(&self) -> Result<Option<Source>> {
        let name = self.named_profile().unwrap_or("default".into());
        let mut merged: Option<Profile> = None;
        for (variable, file) in [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")] {
            let in_home = self.variable("HOME").map(|home| Path::new(&home).join(".aws").join(file));
            let path = self.variable(variable).map(PathBuf::from).or(in_home.filter(|path| path.is_file()));
            let Some(path) = path else { continue };
            if let Some(profile) = read_profile(&path, &name)? {
                merged.get_or_insert_default().extend(profile);
            }
        }
        match merged {
            Some(profile) => self.profile_source(&profile).map_err(|why| Error(format!("The profile {name} {why}"))),
            None if name == "default" => Ok(None),
            None => Err(Error(format!("Neither AWS's config file nor its credentials file has the profile {name}"))),
        }
    }

    /// Returns the source that a profile sets up, if any. An error is a predicate whose subject is the profile.
    fn profile_source(&self, profile: &Profile) -> Result<Option<Source>> {
        let find = |setting: &str| profile.get(setting).cloned();
        let require = |setting: &str| find(setting).ok_or_else(|| Error(format!("has no {setting}")));
        if let Some(token_file) = find("web_identity_token_file") {
            let source = self.web_identity(token_file, require("role_arn")?, find("role_session_name"));
            return source.map(Some).map_err(|why| Error(format!("cannot be used. {why}")));
        }
        if let Some(setting) = UNSUPPORTED_SETTINGS.into_iter().find(|setting| profile.contains_key(*setting)) {
            return Err(Error(format!(
                "has {setting}, which is not supported. Use a profile whose credential_process gets those keys"
            )));
        }
        if let Some(id) = find("aws_access_key_id") {
            let secret = require("aws_secret_access_key")?;
            return Ok(Some(Source::Static(Credentials::new(id, secret, find("aws_session_token"), None, "file"))));
        }
        find("credential_process").map(|command| process(&command)).transpose()
    }

    fn web_identity(&self, token_file: String, role: String, session_name: Option<String>) -> Result<Source> {
        let sts = match self.url_in("AWS_ENDPOINT_URL_STS")? {
            Some(url) => url,
            None => http::url(&super::endpoint("sts", self.region))?,
        };
        let session_name = session_name.unwrap_or("thenward".into());
        Ok(Source::WebIdentity { sts, token_file: token_file.into(), role, session_name })
    }

    fn container(&self) -> Result<Option<Source>> {
        let url = match self.variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
            Some(path) if path.starts_with('/') => Some(http::url(&format!("{ECS_AGENT}{path}"))?),
            Some(_) => return Err(Error("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI must start with /".into())),
            None => self.url_in("AWS_CONTAINER_CREDENTIALS_FULL_URI")?,
        };
        let Some(url) = url else { return Ok(None) };
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        if url.scheme() != "https" && !is_loopback && !CONTAINER_AGENT_HOSTS.contains(&host) {
            let rule = "must use https, unless its host is loopback or the agent of ECS or EKS";
            return Err(Error(format!("AWS_CONTAINER_CREDENTIALS_FULL_URI {rule}")));
        }
        let token_file = self.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").map(PathBuf::from);
        Ok(Some(Source::Container { url, token_file, token: self.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN") }))
    }

    fn instance_metadata(&self) -> Result<Source> {
        let is_set_to = |name, wanted| self.variable(name).is_some_and(|value| value.eq_ignore_ascii_case(wanted));
        if is_set_to("AWS_EC2_METADATA_DISABLED", "true") {
            return Err(Error("The standard chain has no AWS keys, and AWS_EC2_METADATA_DISABLED is true".into()));
        }
        let url = match self.url_in("AWS_EC2_METADATA_SERVICE_ENDPOINT")? {
            Some(url) => url,
            None if is_set_to("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "ipv6") => http::url(INSTANCE_METADATA_IPV6)?,
            None => http::url(INSTANCE_METADATA_IPV4)?,
        };
        Ok(Source::InstanceMetadata(url))
    }

    /// Parses the URL in a variable, if the variable is set.
    fn url_in(&self, name: &str) -> Result<Option<Url>> {
        let parse = |text: String| http::url(&text).map_err(|_| Error(format!("{name} is not an http or https URL")));
        self.variable(name).map(parse).transpose()
    }
}

/// Splits a `credential_process` into words. An error never quotes the command, whose arguments may hold a secret.
fn process(command: &str) -> Result<Source> {
    let fault = |what: &str| Error(format!("has a credential_process {what}"));
    let mut words = shlex::split(command).ok_or_else(|| fault("with an unfinished quote or escape"))?.into_iter();
    let program = words.next().ok_or_else(|| fault("that names no program"))?;
    if program.contains('=') {
        return Err(fault("that starts by setting a variable. No shell runs it, so put “env” first"));
    }
    Ok(Source::Process { program, arguments: words.collect() })
}

/// Reads the section `[NAME]` or `[profile NAME]` of a file. An error never quotes the file, which holds secrets.
fn read_profile(path: &Path, name: &str) -> Result<Option<Profile>> {
    let text = files::read_text(path)?;
    // Quotes are kept, because they group the words of a `credential_process`.
    let options = ini::ParseOption { enabled_quote: false, enabled_escape: false, ..ini::ParseOption::default() };
    let file = ini::Ini::load_from_str_opt(&text, options).map_err(|error| {
        Error(format!("Cannot use {}: line {} is not in the format of ~/.aws/credentials", path.display(), error.line))
    })?;
    let section = file.section(Some(format!("profile {name}"))).or_else(|| file.section(Some(name)));
    let Some(section) = section else { return Ok(None) };
    let mut profile = Profile::new();
    for (setting, value) in section {
        let setting = setting.to_ascii_lowercase();
        let value = if setting == "credential_process" { value } else { thenward_files::key_value::unquote(value) };
        if !value.is_empty() {
            profile.insert(setting, value.to_owned());
        }
    }
    Ok(Some(profile))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHAIN: Keys = Keys { file: None, profile: None, standard_chain: true };
    const METADATA: (&str, &str) = ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1:1");

    fn choose_with(keys: &Keys, variables: &[(&str, &str)]) -> Result<Source> {
        let variables: BTreeMap<_, _> = [METADATA].iter().chain(variables).copied().collect();
        choose(keys, "eu-west-1", &|name| variables.get(name).map(|value| value.to_string()))
    }

    fn choose_in_file(text: &str, profile: &str) -> Result<Source> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        choose_with(&Keys { file: Some(file.path().into()), profile: Some(profile.into()), standard_chain: false }, &[])
    }

    fn refusal(chosen: Result<Source>) -> String {
        chosen.err().unwrap().0
    }

    #[test]
    fn a_file_is_read_as_people_save_it_and_a_fault_quotes_no_key() {
        let text = "\u{feff}# Ours\r\n[default]\r\naws_access_key_id = A\r\n\r\n\
                    [ci]\r\nAWS_ACCESS_KEY_ID=\"B\"\r\naws_secret_access_key = hunter2/+= \r\n";
        let Ok(Source::Static(keys)) = choose_in_file(text, "ci") else { panic!("no static keys") };
        assert_eq!([keys.access_key_id(), keys.secret_access_key()], ["B", "hunter2/+="]);
        assert!(refusal(choose_in_file(text, "default")).ends_with("[default] has no aws_secret_access_key"));
    }

    #[test]
    fn a_credential_process_is_split_into_words() {
        let text = "[profile ci]\ncredential_process = \"/opt/my tools/keys\" --role 'a b'";
        let Ok(Source::Process { program, arguments }) = choose_in_file(text, "ci") else { panic!("no process") };
        assert_eq!(program, "/opt/my tools/keys");
        assert_eq!(arguments, ["--role", "a b"]);
    }

    #[test]
    fn a_profile_that_cannot_be_used_is_refused_with_its_cause() {
        for (setting, cause) in [
            ("credential_process = keys 'hunter2", "unfinished quote"),
            ("credential_process = TOKEN=hunter2 keys", "put “env” first"),
            ("role_arn = arn:aws:iam::1:role/ops", "has role_arn, which is not supported"),
            ("sso_session = corp", "has sso_session, which is not supported"),
            ("web_identity_token_file = token", "has no role_arn"),
            ("region = eu-west-1", "has no aws_access_key_id or credential_process"),
        ] {
            let why = refusal(choose_in_file(&format!("[ci]\n{setting}"), "ci"));
            assert!(why.contains(cause) && !why.contains("hunter2"), "{why}");
        }
    }

    #[test]
    fn no_role_is_used_unless_the_standard_chain_is_on() {
        let container = ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1:1/keys");
        assert!(refusal(choose_with(&Keys::default(), &[container])).contains("set standard_chain = true"));
    }

    #[test]
    fn the_standard_chain_takes_the_first_source_that_is_set_up() {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join(".aws")).unwrap();
        let config = "[default]\nregion = eu-west-1\n[profile ci]\ncredential_process = keys";
        std::fs::write(home.path().join(".aws/config"), config).unwrap();

        let mut variables = vec![("HOME", home.path().to_str().unwrap())];
        assert!(matches!(choose_with(&CHAIN, &variables), Ok(Source::InstanceMetadata(_))));
        variables.push(("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://[::1]:1/keys"));
        assert!(matches!(choose_with(&CHAIN, &variables), Ok(Source::Container { .. })));
        variables.push(("AWS_PROFILE", "ci"));
        assert!(matches!(choose_with(&CHAIN, &variables), Ok(Source::Process { .. })));
        variables.extend([("AWS_WEB_IDENTITY_TOKEN_FILE", "token"), ("AWS_ROLE_ARN", "ops")]);
        assert!(matches!(choose_with(&CHAIN, &variables), Ok(Source::WebIdentity { .. })));
        variables.extend([("AWS_ACCESS_KEY_ID", "A"), ("AWS_SECRET_ACCESS_KEY", "B")]);
        assert!(matches!(choose_with(&CHAIN, &variables), Ok(Source::Static(_))));

        let with_profile = Keys { profile: Some("ci".into()), ..CHAIN };
        assert!(matches!(choose_with(&with_profile, &variables), Ok(Source::Process { .. })));
    }

    #[test]
    fn the_standard_chain_stops_at_a_source_that_is_set_up_wrongly() {
        for (variable, cause) in [
            (("AWS_ACCESS_KEY_ID", "A"), "without AWS_SECRET_ACCESS_KEY"),
            (("AWS_WEB_IDENTITY_TOKEN_FILE", "token"), "without AWS_ROLE_ARN"),
            (("AWS_PROFILE", "absent"), "has the profile absent"),
            (("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "keys"), "must start with /"),
            (("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://keys.invalid/"), "must use https"),
            (("AWS_EC2_METADATA_DISABLED", "True"), "AWS_EC2_METADATA_DISABLED is true"),
        ] {
            let why = refusal(choose_with(&CHAIN, &[variable]));
            assert!(why.contains(cause), "{why}");
        }
    }
}
