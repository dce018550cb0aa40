//! PuppetDB's archive: a gzipped tar file that has one command's body in each entry.

use std::io::{self, Read};

use chrono::{DateTime, Utc};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use thenward_model::JsonObject;
use thenward_model::core::text::shorten;

use crate::command::Command;
use crate::import::{take_facts, take_graph, take_list};
use crate::{MAX_BYTES, Malformed, Submission, json, puppetdb_hash, puppetdb_time};

const ROOT: &str = "puppetdb-bak";
const METADATA_FILE: &str = "export-metadata.json";
/// The folder for each command that an archive can hold.
const FOLDERS: [(Command, &str); 5] = [
    (Command::ConfigureExpiration, "configure_expiration"),
    (Command::ReplaceFacts, "facts"),
    (Command::ReplaceCatalog, "catalogs"),
    (Command::ReplaceCatalogInputs, "catalog_inputs"),
    (Command::StoreReport, "reports"),
];

/// One command from an archive.
pub struct Entry {
    pub path: String,
    pub submission: Submission,
}

/// Passes each of an archive's commands to `visit`, until that returns false. An error names its entry.
pub fn read(source: impl Read, mut visit: impl FnMut(Entry) -> bool) -> Result<(), Malformed> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(source));
    let mut versions = None;
    let mut place = "at its start".to_owned();
    let damaged = |place: &str| Malformed(format!("The archive is damaged or cut off {place}. It must be a .tar.gz"));
    for entry in archive.entries().map_err(|_| damaged(&place))? {
        let mut entry = entry.map_err(|_| damaged(&place))?;
        if entry.header().entry_type().is_dir() {
            continue;
        }
        let path = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
        place = format!("in or after “{}”", shorten(&path, 400));
        let mut body = Vec::new();
        entry.by_ref().take(MAX_BYTES as u64 + 1).read_to_end(&mut body).map_err(|_| damaged(&place))?;
        let submission = read_entry(&path, &body, &mut versions).map_err(|why| in_entry(&path, &why.0))?;
        if submission.is_some_and(|submission| !visit(Entry { path, submission })) {
            return Ok(());
        }
    }
    // Gzip's checksum is at its end, after the last entry.
    io::copy(&mut archive.into_inner().take(MAX_BYTES as u64), &mut io::sink()).map_err(|_| damaged(&place))?;
    versions.map(drop).ok_or_else(|| Malformed(format!("The archive has no {ROOT}/{METADATA_FILE}")))
}

/// Says what is wrong with an entry.
pub fn in_entry(path: &str, why: &str) -> Malformed {
    Malformed(format!("The archive's entry “{}” is refused. {why}", shorten(path, 400)))
}

/// Reads a command, or else the metadata into `versions`.
fn read_entry(path: &str, body: &[u8], versions: &mut Option<JsonObject>) -> Result<Option<Submission>, Malformed> {
    if body.len() > MAX_BYTES {
        return Err(Malformed(format!("It is larger than {} MiB", MAX_BYTES >> 20)));
    }
    let folder = path.strip_prefix(&format!("{ROOT}/")).and_then(|inner| inner.split('/').next());
    if folder == Some(METADATA_FILE) {
        let mut metadata: JsonObject = json::read(&json::repair(body), "")?;
        *versions = Some(json::convert(metadata.remove("command_versions").unwrap_or_default(), "command_versions")?);
        return Ok(None);
    }
    // The tar of macOS adds such a file beside each real one.
    if path.rsplit('/').next().is_some_and(|name| name.starts_with("._") || name == ".DS_Store") {
        return Ok(None);
    }
    let Some((command, _)) = FOLDERS.into_iter().find(|(_, name)| Some(*name) == folder) else {
        return Err(Malformed("It is in none of the folders that PuppetDB exports".into()));
    };
    // An archive that has been unpacked and packed again may have its metadata anywhere.
    let version = versions.as_ref().and_then(|versions| versions.get(command.name())).map(Value::to_string);
    Command::named(command.name(), version.as_deref().unwrap_or(command.version()))?.read(body).map(Some)
}

/// Writes an archive from rows of the query API. The caller takes its bytes as they become ready.
pub struct Writer {
    builder: tar::Builder<GzEncoder<Vec<u8>>>,
    now: DateTime<Utc>,
}

impl Writer {
    pub fn new(now: DateTime<Utc>) -> io::Result<Self> {
        let mut writer = Self { builder: tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast())), now };
        let version = |command: Command| (command.name().to_owned(), json!(command.version().parse::<u8>().ok()));
        let versions: JsonObject = Command::ALL.into_iter().map(version).collect();
        writer.add_file(METADATA_FILE, &json!({ "timestamp": puppetdb_time(now), "command_versions": versions }))?;
        Ok(writer)
    }

    /// Adds a row of `nodes`, if someone has said whether its facts expire.
    pub fn add_expiration(&mut self, row: &Value) -> io::Result<()> {
        let at = &row["expires_facts_updated"];
        if at.is_null() {
            return Ok(());
        }
        let expire = json!({ "facts": row["expires_facts"] });
        let body = json!({ "certname": row["certname"], "expire": expire, "producer_timestamp": at });
        self.add(Command::ConfigureExpiration, body, &[])
    }

    /// Adds a row of `factsets`, with its node's rows of `package_inventory`.
    pub fn add_factset(&mut self, mut row: Value, packages: &[Value]) -> io::Result<()> {
        row["values"] = take_facts(&mut row).into();
        if !packages.is_empty() {
            let triple = |row: &Value| json!([row["package_name"], row["version"], row["provider"]]);
            row["package_inventory"] = packages.iter().map(triple).collect();
        }
        self.add(Command::ReplaceFacts, row, &["facts", "hash", "timestamp"])
    }

    pub fn add_catalog(&mut self, mut row: Value) -> io::Result<()> {
        let (mut resources, edges) = take_graph(&mut row);
        for resource in resources.iter_mut().filter_map(Value::as_object_mut) {
            resource.retain(|_, value| !value.is_null());
        }
        row["resources"] = resources.into();
        row["edges"] = edges.into();
        self.add(Command::ReplaceCatalog, row, &["hash"])
    }

    pub fn add_catalog_inputs(&mut self, row: Value) -> io::Result<()> {
        self.add(Command::ReplaceCatalogInputs, row, &[])
    }

    pub fn add_report(&mut self, mut row: Value) -> io::Result<()> {
        row["resources"] = take_list(&mut row, "resource_events").iter().map(status_with).collect();
        for list in ["logs", "metrics"] {
            row[list] = take_list(&mut row, list).into();
        }
        self.add(Command::StoreReport, row, &["resource_events", "hash", "receive_time"])
    }

    /// Takes the bytes that have been compressed since the last call.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(self.builder.get_mut().get_mut())
    }

    /// Ends the archive, and gives its last bytes.
    pub fn finish(self) -> io::Result<Vec<u8>> {
        self.builder.into_inner()?.finish()
    }

    fn add(&mut self, command: Command, mut body: Value, fields_to_drop: &[&str]) -> io::Result<()> {
        // PuppetDB takes the node's name from the file's, which must end in a hash unless it holds facts.
        let suffix =
            if command == Command::ReplaceFacts { String::new() } else { format!("-{}", puppetdb_hash(&body)) };
        let name = body["certname"].as_str().unwrap_or_default().replace(['/', '\0'], "_");
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|field, _| !fields_to_drop.contains(&field.as_str()));
        }
        let folder = FOLDERS.into_iter().find(|(other, _)| *other == command).map_or("", |(_, folder)| folder);
        self.add_file(&format!("{folder}/{name}{suffix}.json"), &body)
    }

    fn add_file(&mut self, path: &str, content: &Value) -> io::Result<()> {
        let text = content.to_string();
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(self.now.timestamp().unsigned_abs());
        self.builder.append_data(&mut header, format!("{ROOT}/{path}"), text.as_bytes())
    }
}

/// The status of a resource that has this one event.
fn status_with(event: &Value) -> Value {
    let pick = |names: &str| JsonObject::from_iter(names.split(' ').map(|name| (name.to_owned(), event[name].clone())));
    let mut status = Value::from(pick("timestamp resource_type resource_title file line corrective_change"));
    status["containment_path"] = event["containment_path"].as_array().cloned().unwrap_or_default().into();
    status["skipped"] = false.into();
    status["events"] = json!([pick("status timestamp name property old_value new_value message corrective_change")]);
    status
}
