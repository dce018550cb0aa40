//! Tests that the manual's commands, config files, workflows and links all work.

use std::path::{Path, PathBuf};

use clap::CommandFactory;
use thenward_model::executions::checker::{self, Library};

const FOLDERS: [&str; 4] = ["docs", "docs/how-to", "docs/reference", "docs/how-it-works"];

/// The path and the text of each page of the manual.
fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let files = FOLDERS.into_iter().flat_map(|folder| root.join(folder).read_dir().unwrap());
    let paths = files.map(|file| file.unwrap().path()).chain(["README.md", "CHANGELOG.md"].map(|it| root.join(it)));
    let is_page = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "md");
    paths.filter(is_page).map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// The manual's fenced code blocks whose first line is `language`.
fn listings(language: &str) -> Vec<String> {
    let text: String = pages().into_iter().map(|(_, text)| text).collect();
    let fenced = text.split("```").skip(1).step_by(2);
    let found: Vec<_> = fenced.filter_map(|listing| listing.strip_prefix(language)).map(str::to_owned).collect();
    assert!(!found.is_empty(), "no listing is in {language}");
    found
}

#[test]
fn every_command_is_understood() {
    for line in listings("sh\n").concat().replace("\\\n", " ").lines() {
        let words = shlex::split(line.trim().trim_start_matches("sudo -u thenward ")).unwrap();
        let command = match words.first().map(String::as_str) {
            Some("thenward") => crate::cli::Cli::command(),
            Some("thenward-agent") => thenward_agent::command(),
            _ => continue,
        };
        assert_eq!(command.try_get_matches_from(words).err().map(|error| error.to_string()), None, "{line}");
    }
}

#[test]
fn every_config_file_is_read() {
    for listing in listings("toml\n") {
        assert_eq!(toml::from_str::<crate::config::Config>(&listing).err(), None, "{listing}");
    }
}

#[test]
fn every_workflow_is_sound() {
    for listing in listings("yaml\n").iter().filter(|listing| listing.lines().any(|line| line == "steps:")) {
        assert_eq!(checker::check(listing, None, &Library::default()).problems, [], "{listing}");
    }
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    for (page, text) in pages() {
        for link in text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, place) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let text = std::fs::read_to_string(&target).unwrap_or_default();
            let has_place = text.lines().any(|line| line.starts_with('#') && anchor(line) == place);
            assert!(target.exists() && (place.is_empty() || has_place), "{}: {link}", page.display());
        }
    }
}

#[test]
fn no_two_pages_have_one_name_since_the_name_is_the_address_under_help() {
    let paths = pages().into_iter().map(|(path, _)| path).filter(|path| !path.ends_with("../README.md"));
    let names: Vec<_> = paths.map(|path| path.file_name().unwrap().to_owned()).collect();
    assert_eq!(std::collections::BTreeSet::from_iter(&names).len(), names.len(), "{names:?}");
}
