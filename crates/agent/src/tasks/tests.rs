use std::fs;

use serde_json::json;

use super::*;

/// Makes a tasks folder and a modulepath from files, whose paths start with `tasks/` or `modules/`.
fn sources(files: &[(&str, &str)]) -> (tempfile::TempDir, Sources) {
    let root = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let modulepath = vec![root.path().join("modules")];
    let sources = Sources { folder: root.path().join("tasks"), modulepath, puppet_server: None };
    (root, sources)
}

async fn installed(sources: &Sources, name: &str, has_puppet: bool) -> Result<Vec<String>, String> {
    let found = sources.find(name, has_puppet, Duration::ZERO).await?;
    Ok(found.files.keys().map(|path| path.display().to_string()).collect())
}

#[tokio::test]
async fn leftovers_are_not_tasks_and_two_programs_are_refused() {
    let leftovers = ["bak", "old", "rpmnew", "dpkg-dist", "json", "sh", "sh~", "sh.orig", "ps1"];
    let mut paths = leftovers.map(|extension| format!("tasks/drain.{extension}")).to_vec();
    paths.extend(["README.MD", ".hidden", "ping.rb", "ping.sh"].map(|name| format!("tasks/{name}")));
    let (_root, sources) = sources(&paths.iter().map(|path| (path.as_str(), "")).collect::<Vec<_>>());
    assert_eq!(sources.list().into_iter().map(|task| task.name).collect::<Vec<_>>(), ["drain", "ping"]);
    assert_eq!(installed(&sources, "drain", false).await.unwrap(), ["_folder/tasks/drain.sh"]);
    assert!(installed(&sources, "ping", false).await.unwrap_err().contains("has ping.rb and ping.sh"));
    assert!(installed(&sources, "../tasks/drain", false).await.is_err());
}

#[tokio::test]
async fn each_module_has_its_own_init() {
    let (_root, sources) =
        sources(&[("modules/a/tasks/init.sh", ""), ("modules/b/tasks/init.sh", ""), ("modules/b/tasks/x.sh", "")]);
    assert_eq!(sources.list().into_iter().map(|task| task.name).collect::<Vec<_>>(), ["a", "b", "b::x"]);
    assert_eq!(installed(&sources, "a", false).await.unwrap(), ["a/tasks/init.sh"]);
    assert_eq!(installed(&sources, "b::init", false).await.unwrap(), ["b/tasks/init.sh"]);
}

#[tokio::test]
async fn the_first_suitable_implementation_comes_with_its_files() {
    let metadata = json!({
        "files": ["helper/lib/"],
        "implementations": [
            { "name": "windows.ps1", "requirements": ["powershell"] },
            { "name": "ruby.rb", "requirements": ["puppet-agent"] },
            { "name": "linux.sh", "requirements": ["shell"], "files": ["a/files/common.sh"] },
        ],
    });
    let (_root, sources) = sources(&[
        ("modules/a/tasks/init.json", &metadata.to_string()),
        ("modules/a/tasks/ruby.rb", ""),
        ("modules/a/tasks/linux.sh", ""),
        ("modules/a/files/common.sh", ""),
        ("modules/helper/lib/deep/x.rb", ""),
    ]);
    assert_eq!(installed(&sources, "a", true).await.unwrap(), ["a/tasks/ruby.rb", "helper/lib/deep/x.rb"]);
    let for_shell = ["a/files/common.sh", "a/tasks/linux.sh", "helper/lib/deep/x.rb"];
    assert_eq!(installed(&sources, "a", false).await.unwrap(), for_shell);
}

#[tokio::test]
async fn no_name_in_metadata_leaves_its_module() {
    let (root, sources) = sources(&[("modules/a/tasks/init.sh", ""), ("modules/a/files/x", ""), ("secret", "")]);
    let module = root.path().join("modules/a");
    std::os::unix::fs::symlink(root.path().join("secret"), module.join("files/link")).unwrap();
    std::os::unix::fs::symlink(root.path().join("secret"), module.join("tasks/link.sh")).unwrap();
    let files = ["a/files/../../../secret", "../secret", "/etc/passwd", "a/manifests/x", "a/files/link", "a/files/"];
    let named_files = files.map(|file| json!({ "files": [file] }));
    let implementations = ["../../../secret", "link.sh"].map(|name| json!({ "implementations": [{ "name": name }] }));
    for metadata in named_files.iter().chain(&implementations) {
        fs::write(module.join("tasks/init.json"), metadata.to_string()).unwrap();
        assert!(installed(&sources, "a", true).await.is_err(), "{metadata}");
    }
}

#[test]
fn the_default_of_a_secret_stays_on_the_node() {
    let metadata = json!({ "parameters": {
        "pin": { "sensitive": true, "default": "s3cret" },
        "key": { "type": "Sensitive[String]", "default": "s3cret" },
    }});
    let (_root, sources) = sources(&[("tasks/login.json", &format!("\u{feff}{metadata}\r\n")), ("tasks/login", "")]);
    let listed = sources.list();
    assert_eq!(listed[0].parameters.values().filter(|parameter| parameter.sensitive).count(), 2);
    assert!(!json!(listed).to_string().contains("s3cret"));
}

#[test]
fn metadata_may_repeat_a_key_and_broken_metadata_says_so() {
    let twice = r#"{"private": false, "private": true}"#;
    let (_root, sources) = sources(&[("tasks/a.json", twice), ("tasks/b.json", "{")]);
    let listed = sources.list();
    assert!(listed[0].private);
    assert!(
        listed[1].description.as_ref().unwrap().starts_with("This task cannot be run, because b.json cannot be read")
    );
}
