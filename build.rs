//! Builds the dashboard outside the source tree, and lists its files for embedding.

use std::{
    env,
    fmt::Write as _,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::{Path, PathBuf},
    process::Command,
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const BUNDLE_VARIABLE: &str = "HOSTLER_DASHBOARD_BUNDLE";
/// Under `web/`: what decides `node_modules`, and what else goes into the bundle.
const MANIFESTS: [&str; 2] = ["package.json", "package-lock.json"];
const SOURCES: [&str; 5] = ["src", "public", "index.html", "tsconfig.json", "vite.config.ts"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_DASHBOARD").is_some()
        && let Err(error) = embed()
    {
        eprintln!(
            "The dashboard could not be built: {error}\n\n\
             The `dashboard` feature needs Node.js 20.19 or later, with npm. Either install them,\n\
             or turn the feature off with `--no-default-features --features cli`,\n\
             or set {BUNDLE_VARIABLE} to the directory of a ready-made bundle."
        );
        std::process::exit(1);
    }
}

fn embed() -> Result<()> {
    let (root, out) = (PathBuf::from(env::var("CARGO_MANIFEST_DIR")?), env::var("OUT_DIR")?);
    let bundle = match ready_made(&root) {
        Some(bundle) => bundle,
        None => build(&root.join("web"), Path::new(&out))?,
    };
    if !bundle.join("index.html").is_file() {
        return Err(format!("{} has no index.html", bundle.display()).into());
    }
    let mut table = String::from("&[\n");
    for file in files(&bundle)? {
        let name = Path::new("/").join(file.strip_prefix(&bundle)?);
        writeln!(table, "    ({name:?}, include_bytes!({file:?})),")?;
    }
    Ok(fs::write(Path::new(&out).join("dashboard.rs"), table + "]")?)
}

/// In a checkout, `web/bundle` may be older than the sources, so only a package's own counts.
fn ready_made(root: &Path) -> Option<PathBuf> {
    println!("cargo::rerun-if-env-changed={BUNDLE_VARIABLE}");
    let carried = root.join("web/bundle");
    let is_carried = root.join("Cargo.toml.orig").exists() && carried.exists();
    let named = env::var_os(BUNDLE_VARIABLE).map(|dir| root.join(dir));
    let bundle = named.or(is_carried.then_some(carried))?;
    println!("cargo::rerun-if-changed={}", bundle.display());
    Some(bundle)
}

fn build(web: &Path, out: &Path) -> Result<PathBuf> {
    let inputs = [MANIFESTS.as_slice(), &SOURCES].concat();
    for input in &inputs {
        println!("cargo::rerun-if-changed=web/{input}");
    }
    let stage = out.join("web");
    let (bundle, stamp) = (stage.join("bundle"), stage.join(digest(web, &inputs)?));
    if !stamp.exists() {
        renew(&stage)?;
        copy(web, &inputs, &stage)?;
        std::os::unix::fs::symlink(packages(web, out)?, stage.join("node_modules"))?;
        npm(&stage, &["run", "build"])?;
        fs::write(stamp, "")?;
    }
    Ok(bundle)
}

/// A `node_modules` for this lockfile. Every checkout and profile shares it, if there is a cache.
fn packages(web: &Path, out: &Path) -> Result<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let name = format!("{}-{}", env::var("HOST")?, digest(web, &MANIFESTS)?);
    let claim = |parent: PathBuf| -> io::Result<_> {
        fs::create_dir_all(&parent)?;
        let lock = fs::File::create(parent.join(format!("{name}.lock")))?;
        lock.lock()?;
        Ok((parent.join(&name), lock))
    };
    let shared = cache.and_then(|cache| claim(cache.join("hostler-build")).ok());
    let (dir, _lock) = shared.map_or_else(|| claim(out.join("packages")), Ok)?;
    let stamp = dir.join("node_modules/.complete");
    if !stamp.exists() {
        renew(&dir)?;
        copy(web, &MANIFESTS, &dir)?;
        npm(&dir, &["ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund"])?;
        fs::write(stamp, "")?;
    }
    Ok(dir.join("node_modules"))
}

fn npm(dir: &Path, args: &[&str]) -> Result<()> {
    // Cargo reads this script's stdout as instructions.
    let status = Command::new("npm")
        .args(args)
        .current_dir(dir)
        .env_remove("NODE_ENV")
        .stdout(io::stderr())
        .status()
        .map_err(|error| format!("npm could not be run: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("`npm {}` failed", args.join(" ")).into()) }
}

/// The file at `path`, or all the files under it, in order.
fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    for entry in fs::read_dir(path)? {
        found.extend(files(&entry?.path())?);
    }
    found.sort();
    Ok(found)
}

fn digest(web: &Path, inputs: &[&str]) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    for input in inputs {
        for file in files(&web.join(input))? {
            (file.strip_prefix(web)?, fs::read(&file)?).hash(&mut hasher);
        }
    }
    Ok(format!("{:016x}", hasher.finish()))
}

fn copy(web: &Path, inputs: &[&str], to: &Path) -> Result<()> {
    for input in inputs {
        for file in files(&web.join(input))? {
            let target = to.join(file.strip_prefix(web)?);
            fs::create_dir_all(target.parent().unwrap_or(to))?;
            fs::copy(file, target)?;
        }
    }
    Ok(())
}

fn renew(dir: &Path) -> io::Result<()> {
    if dir.exists() {
        fs::remove_dir_all(dir)?;
    }
    fs::create_dir_all(dir)
}
