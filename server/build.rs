//! Builds the browser bundle, and embeds it with the stylesheet, `public/` and the manual, so that one file is the
//! whole product.
//!
//! `THENWARD_BUNDLE=skip` leaves the bundle out, and `THENWARD_BUNDLE=require` fails without a toolchain for it.

use std::fmt::Write as _;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

const TARGET: &str = "wasm32-unknown-unknown";
const MANUAL_FOLDERS: [&str; 5] = ["docs", "docs/how-to", "docs/reference", "docs/how-it-works", "examples"];
const ADVICE: &str = "no Rust toolchain here has the wasm32-unknown-unknown target. Run `make setup`, or \
    `rustup target add wasm32-unknown-unknown`, and build again";

fn main() -> Result<()> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let is_release = env::var("PROFILE")? == "release";
    println!("cargo::rerun-if-env-changed=THENWARD_BUNDLE");
    let watch = |path: &str| println!("cargo::rerun-if-changed={}", root.join(path).display());
    ["style", "public", "CHANGELOG.md", "docs", "examples"].into_iter().for_each(watch);

    let style = read_folder(&root.join("style"))?.into_iter().flat_map(|(_, css)| css).collect();
    let mut files = read_folder(&root.join("public"))?;
    files.push(("style.css".into(), style));
    let mut manual = vec![("CHANGELOG.md".to_owned(), fs::read(root.join("CHANGELOG.md"))?)];
    for folder in MANUAL_FOLDERS {
        manual.extend(read_folder(&root.join(folder))?);
    }
    files.extend(manual.extract_if(.., |(name, _)| name.ends_with(".png")));
    embed_manual(&out, &manual)?;
    match (env::var("THENWARD_BUNDLE").as_deref(), find_toolchain()) {
        (Ok("skip"), _) => {}
        (_, Some(toolchain)) => {
            ["editor", "crates/model", "crates/ui", "Cargo.toml", "Cargo.lock"].into_iter().for_each(watch);
            files.extend(build_bundle(&root, &out, &toolchain, is_release)?);
        }
        (Ok("require"), None) => bail!("Cannot build the browser bundle: {ADVICE}"),
        (_, None) => {
            println!("cargo::warning=Building without the browser bundle: {ADVICE}");
            // A path that does not exist makes the next build look for a toolchain again.
            watch("no-wasm-toolchain");
        }
    }
    embed(&out, &files, is_release)
}

/// Reads the files in a folder, as pairs of name and content, sorted by name.
fn read_folder(folder: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            files.push((entry.file_name().to_string_lossy().into_owned(), fs::read(entry.path())?));
        }
    }
    files.sort();
    Ok(files)
}

struct Toolchain {
    cargo: PathBuf,
    rustc: PathBuf,
}

/// Finds a toolchain with the wasm target: the one that is building this, or the one from `scripts/setup-target`.
fn find_toolchain() -> Option<Toolchain> {
    let current = Toolchain { cargo: env::var_os("CARGO")?.into(), rustc: env::var_os("RUSTC")?.into() };
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let installed = cache.map(|cache| cache.join("thenward/toolchain-wasm32-unknown-unknown/bin"));
    let installed = installed.map(|bin| Toolchain { cargo: bin.join("cargo"), rustc: bin.join("rustc") });
    [Some(current), installed].into_iter().flatten().find(|toolchain| {
        let answer = Command::new(&toolchain.rustc).args(["--print", "target-libdir", "--target", TARGET]).output();
        answer.is_ok_and(|answer| Path::new(String::from_utf8_lossy(&answer.stdout).trim()).exists())
    })
}

fn build_bundle(root: &Path, out: &Path, toolchain: &Toolchain, is_release: bool) -> Result<Vec<(String, Vec<u8>)>> {
    let profile = if is_release { "bundle" } else { "bundle-dev" };
    // The outer build holds the lock on its own folder, so the bundle gets one beside it, for all configurations.
    let folder = out.ancestors().nth(4).context("OUT_DIR is not inside a target folder")?.join("wasm");
    let mut cargo = Command::new(&toolchain.cargo);
    cargo.current_dir(root).args(["rustc", "--package", "thenward-editor", "--lib"]);
    cargo.args(["--crate-type", "cdylib", "--target", TARGET, "--profile", profile]);
    cargo.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder).env("RUSTC", &toolchain.rustc);
    for inherited in ["RUSTC_WRAPPER", "RUSTC_WORKSPACE_WRAPPER", "CLIPPY_ARGS", "RUSTFLAGS", "LD_LIBRARY_PATH"] {
        cargo.env_remove(inherited);
    }
    // This setting makes Leptos build several times faster, and into less code.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "--cfg\x1ferase_components");
    ensure!(cargo.status()?.success(), "The browser bundle did not build");

    let bound = out.join("bundle");
    let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
    bindgen.input_path(folder.join(TARGET).join(profile).join("thenward_editor.wasm")).out_name("editor");
    bindgen.web(true)?.omit_default_module_path(false).typescript(false).generate(&bound)?;
    read_folder(&bound)
}

/// Compresses a file in each encoding, the smallest first. Browsers ask for Brotli only over HTTPS.
fn encodings(content: &[u8]) -> Result<[(&'static str, Vec<u8>); 2]> {
    let mut brotli = brotli::CompressorWriter::new(Vec::new(), 1 << 16, 11, 24);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    brotli.write_all(content)?;
    gzip.write_all(content)?;
    Ok([("br", brotli.into_inner()), ("gzip", gzip.finish()?)])
}

/// Writes the files to `out`, with an `assets.rs` that includes them. Their URL changes with their content.
fn embed(out: &Path, files: &[(String, Vec<u8>)], compress: bool) -> Result<()> {
    let mut hasher = DefaultHasher::new();
    files.hash(&mut hasher);
    let mut code = format!("const FOLDER: &str = \"/assets/{:016x}\";\nstatic FILES: &[File] = &[\n", hasher.finish());
    for (name, content) in files {
        let include = |suffix: &str, bytes: &[u8]| {
            let path = out.join(format!("{name}.{suffix}"));
            fs::write(&path, bytes).map(|()| format!("include_bytes!({path:?})"))
        };
        let mut packed = String::new();
        for (encoding, bytes) in compress.then(|| encodings(content)).transpose()?.into_iter().flatten() {
            write!(packed, "({encoding:?}, {}),", include(encoding, &bytes)?)?;
        }
        writeln!(code, "File {{ name: {name:?}, plain: {}, packed: &[{packed}] }},", include("plain", content)?)?;
    }
    let has_bundle = files.iter().any(|(name, _)| name.ends_with(".wasm"));
    writeln!(code, "];\nconst HAS_BUNDLE: bool = {has_bundle};")?;
    let is_for_every_page = |name: &&String| name.ends_with(".js") && !name.contains("editor");
    let modules: Vec<_> = files.iter().map(|(name, _)| name).filter(is_for_every_page).collect();
    writeln!(code, "const MODULES: &[&str] = &{modules:?};")?;
    Ok(fs::write(out.join("assets.rs"), code)?)
}

/// Writes a `manual.rs` that has the name and the text of each page and example.
fn embed_manual(out: &Path, files: &[(String, Vec<u8>)]) -> Result<()> {
    let texts = files.iter().map(|(name, content)| Ok((name, str::from_utf8(content)?)));
    let texts: Vec<_> = texts.collect::<Result<_>>()?;
    Ok(fs::write(out.join("manual.rs"), format!("pub const MANUAL: &[(&str, &str)] = &{texts:?};"))?)
}
