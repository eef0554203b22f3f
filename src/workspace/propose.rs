//! A first `.hostler.toml`, from a project's lockfiles and scripts. Nothing of the project is run.

use std::{io::Write, path::Path};

use serde_json::Value;

use super::git::Git;
use crate::{
    config::text::decode,
    model::{Code, Error, ProposedSettings, RepoSettings, Result},
    os::tasks::blocking,
};

/// Untracked files that a project often cannot run without.
const LOCAL_FILES: [&str; 5] =
    [".env", ".env.local", ".env.development.local", ".env.test.local", ".dev.vars"];

/// One way to install a language's packages.
struct Installer {
    /// The file that says that the project uses it.
    marker: &'static str,
    install: &'static str,
    /// What goes before a script's or a tool's name, to run it.
    runner: &'static str,
    /// The directory that it makes in the worktree.
    makes: Option<&'static str>,
}

const fn installer(
    marker: &'static str,
    install: &'static str,
    runner: &'static str,
    makes: Option<&'static str>,
) -> Installer {
    Installer { marker, install, runner, makes }
}

/// In each list the first that fits wins. None of the commands changes a lockfile.
const JAVASCRIPT: [Installer; 7] = [
    installer("pnpm-lock.yaml", "pnpm install --frozen-lockfile", "pnpm run", Some("node_modules")),
    installer("bun.lock", "bun install --frozen-lockfile", "bun run", Some("node_modules")),
    installer("bun.lockb", "bun install --frozen-lockfile", "bun run", Some("node_modules")),
    installer(".yarnrc.yml", "yarn install --immutable", "yarn run", None),
    installer("yarn.lock", "yarn install --frozen-lockfile", "yarn run", Some("node_modules")),
    installer("package-lock.json", "npm ci", "npm run", Some("node_modules")),
    installer("package.json", "npm install --no-package-lock", "npm run", Some("node_modules")),
];
const PYTHON: [Installer; 4] = [
    installer("uv.lock", "uv sync --locked", "uv run", None),
    installer("poetry.lock", "poetry install", "poetry run", None),
    installer("Pipfile.lock", "pipenv sync --dev", "pipenv run", None),
    installer(
        "requirements.txt",
        "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
        ".venv/bin/python -m",
        Some(".venv"),
    ),
];
const OTHERS: [Installer; 3] = [
    installer("Gemfile.lock", "bundle install", "", None),
    installer("composer.lock", "composer install", "", Some("vendor")),
    installer("mix.lock", "mix deps.get", "", Some("deps")),
];
/// A file, and the command that tests a project which has it.
const TESTS: [(&str, &str); 6] = [
    ("Cargo.toml", "cargo test --workspace"),
    ("go.mod", "go test ./..."),
    ("gradlew", "./gradlew check"),
    ("pom.xml", "mvn --batch-mode verify"),
    (".rspec", "bundle exec rspec"),
    ("mix.exs", "mix test"),
];

/// A command, and the file that it was read from.
type Found = (String, &'static str);

#[derive(Default)]
struct Findings {
    installers: Vec<&'static Installer>,
    checks: Vec<Found>,
    local_files: Vec<&'static str>,
    warnings: Vec<String>,
}

pub async fn propose_settings(repository: &Git, write: bool) -> Result<ProposedSettings> {
    let git = super::locate::main_checkout(repository).await?.ok_or_else(|| {
        let message = "the repository is bare, and its default branch is not checked out";
        Error::new(Code::InvalidState, message).with_hint("`git worktree add` checks it out")
    })?;
    let root = git.dir().to_owned();
    let Findings { installers, checks, local_files, mut warnings } =
        blocking(move || Ok(examine(&root))).await?;
    let is_ignored =
        async |path: &str| git.ask(&["check-ignore", "--", path]).await.map(|it| it.is_some());
    let mut copy = Vec::new();
    for file in local_files {
        copy.extend(is_ignored(file).await?.then(|| file.to_owned()));
    }
    for dir in installers.iter().filter_map(|installer| installer.makes) {
        if !is_ignored(&format!("{dir}/")).await? {
            warnings.push(format!("add `{dir}/` to .gitignore, or each session will commit it"));
        }
    }
    if checks.is_empty() {
        warnings
            .push("no tests were found, so work lands unchecked until you set `check`".to_owned());
    }
    let setups: Vec<_> = installers.iter().map(|it| (it.install.to_owned(), it.marker)).collect();
    let settings = RepoSettings {
        setup: joined(&setups),
        check: joined(&checks),
        copy,
        ..RepoSettings::default()
    };
    let text = text_of(&settings, &setups, &checks);
    let proposed = ProposedSettings {
        file: git.dir().join(".hostler.toml"),
        text,
        settings,
        warnings,
        written: write,
    };
    blocking(move || if write { save(&proposed).map(|()| proposed) } else { Ok(proposed) }).await
}

fn examine(root: &Path) -> Findings {
    let has = |name: &str| root.join(name).is_file();
    let read =
        |name: &str| std::fs::read(root.join(name)).ok().and_then(|bytes| decode(bytes).ok());
    let first_of = |list: &'static [Installer]| list.iter().find(|it| has(it.marker));
    let (javascript, python) = (first_of(&JAVASCRIPT), first_of(&PYTHON));
    let mut found = Findings {
        local_files: LOCAL_FILES.into_iter().filter(|it| has(it)).collect(),
        ..Findings::default()
    };
    found.installers.extend(
        javascript.into_iter().chain(python).chain(OTHERS.iter().filter(|it| has(it.marker))),
    );

    // A project that has its own entry point for tests has put everything behind that.
    let own = [("justfile", "just"), ("Justfile", "just"), ("Makefile", "make")];
    found.checks.extend(own.into_iter().find_map(|(file, program)| {
        let text = read(file)?;
        let target = ["check", "test"].into_iter().find(|target| has_target(&text, target))?;
        Some((format!("{program} {target}"), file))
    }));
    if !found.checks.is_empty() {
        return found;
    }
    match javascript.zip(read("package.json").map(|text| serde_json::from_str::<Value>(&text))) {
        Some((installer, Ok(package))) => {
            let scripts = scripts_of(&package).map(|name| format!("{} {name}", installer.runner));
            found.checks.extend(scripts.map(|command| (command, "package.json")));
        }
        Some((_, Err(error))) => {
            found.warnings.push(format!("package.json cannot be read: {error}"))
        }
        None => {}
    }
    let pytest = ["pytest.ini", "conftest.py", "pyproject.toml", "requirements.txt", "Pipfile"]
        .into_iter()
        .find(|file| {
            has(file)
                && (file.contains("test") || read(file).is_some_and(|it| it.contains("pytest")))
        });
    let runner = python.map_or("python3 -m", |installer| installer.runner);
    found.checks.extend(pytest.map(|file| (format!("{runner} pytest"), file)));
    found.checks.extend(
        TESTS.into_iter().filter(|it| has(it.0)).map(|(file, command)| (command.to_owned(), file)),
    );
    found
}

fn has_target(makefile: &str, target: &str) -> bool {
    let rules = makefile
        .lines()
        .filter_map(|line| line.strip_prefix(target)?.trim_start().strip_prefix(':'));
    rules.into_iter().any(|rest| !rest.starts_with('='))
}

/// The scripts that check a package, and that end by themselves.
fn scripts_of(package: &Value) -> impl Iterator<Item = &'static str> {
    ["check", "lint", "typecheck", "test"].into_iter().filter(|name| {
        // `npm init` writes a `test` that always fails.
        let script = package["scripts"][name].as_str();
        script.is_some_and(|it| {
            !["no test specified", "--watch", "--fix", "--write"].iter().any(|bad| it.contains(bad))
        })
    })
}

fn joined(commands: &[Found]) -> Option<String> {
    commands.iter().map(|found| found.0.clone()).reduce(|all, next| format!("{all} && {next}"))
}

fn text_of(settings: &RepoSettings, setups: &[Found], checks: &[Found]) -> String {
    let entry = |about: &str, key: &str, value: &Option<String>, from: &[Found], example: &str| {
        let mut files: Vec<_> = from.iter().map(|found| found.1).collect();
        files.dedup();
        match value {
            Some(value) => format!(
                "# {about} From {}.\n{key} = {}\n",
                files.join(", "),
                toml::Value::from(value.as_str())
            ),
            None => format!("# {about}\n# {key} = \"{example}\"\n"),
        }
    };
    let setup = entry(
        "Runs in each new worktree, before the agent starts.",
        "setup",
        &settings.setup,
        setups,
        "./install-packages",
    );
    let check = entry(
        "Must pass on the merged result before any work lands.",
        "check",
        &settings.check,
        checks,
        "./run-tests",
    );
    let copy = match settings.copy.as_slice() {
        [] => String::new(),
        files => format!(
            "\n# Ignored files to copy into each worktree, where its agent can read them.\ncopy = {}\n",
            toml::Value::from(files.to_vec())
        ),
    };
    format!("{setup}\n{check}{copy}")
}

/// The same text again is no failure, so the call can be repeated.
fn save(ProposedSettings { file, text, .. }: &ProposedSettings) -> Result<()> {
    match std::fs::File::create_new(file).and_then(|mut new| new.write_all(text.as_bytes())) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => {
            Err(Error::io(format_args!("write {}", file.display()), error))
        }
        Err(_) if std::fs::read(file).ok().as_deref() != Some(text.as_bytes()) => {
            Err(Error::new(Code::InvalidState, format!("{} exists already", file.display()))
                .with_hint("`hostler init --dry-run` shows what would be proposed in its place"))
        }
        _ => Ok(()),
    }
}
