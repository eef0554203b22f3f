//! `agents install`: a built-in agent with npm, and any other from the ACP registry.

mod index;
mod sources;

use std::{fs, io::Write, path::Path};

use serde_json::json;

use self::index::{Index, Source};
use crate::{
    Config,
    cli::{
        Shell, args,
        exit::{DONE, Outcome},
        view::one_line,
    },
    config::builtin::{self, Builtin},
    model::{Code, Error, nearest},
    os,
    prepare::installed::{self, Installed},
};

const REGISTRY: &str = "https://cdn.agentclientprotocol.com/registry/v1/latest/registry.json";

pub async fn run(shell: &Shell, how: args::Install) -> Outcome {
    shell.refuse_remote("installing an agent")?;
    let installable = || builtin::AGENTS.iter().filter_map(|agent| Some((agent, agent.package?)));
    let name = &how.name;
    if let Some((agent, (package, tested))) =
        installable().find(|it| it.0.name.eq_ignore_ascii_case(name))
    {
        let version = if how.latest { "latest" } else { tested };
        return install_builtin(shell, agent, &format!("{package}@{version}"));
    }
    let unknown = |hint: String| {
        Error::new(Code::UnknownAgent, format!("Hostler cannot install `{name}`")).with_hint(hint)
    };
    let builtins = || installable().map(|(agent, _)| agent.name);
    let suggest = |near: &str| format!("did you mean `{near}`?");
    let others = format!("it can install {}", builtins().collect::<Vec<_>>().join(", "));
    // The name becomes a directory's and a profile's.
    if builtin::named(&name.to_lowercase()).is_some() || crate::model::check_name(name).is_err() {
        return Err(unknown(others).into());
    }
    let place = how.registry.or(Config::load(shell.home.config_file())?.agent_registry);
    let index = match Index::read(place.as_deref().unwrap_or(REGISTRY)).await {
        Ok(index) => index,
        Err(error) if place.is_some() => return Err(error.into()),
        Err(error) => {
            let others = format!("{others}; for others, --registry names a copy of the index");
            let mut refusal = unknown(nearest(name, builtins()).map_or(others, suggest));
            refusal.message += &format!(": {error}");
            return Err(refusal.into());
        }
    };
    let Some(entry) = index.find(name)? else {
        let hint = nearest(name, builtins().chain(index.ids())).map(suggest);
        let listed = || {
            format!("{others}, and {}", crate::model::some_of(&index.ids().collect::<Vec<_>>(), 60))
        };
        return Err(unknown(hint.unwrap_or_else(listed)).into());
    };
    install_listed(shell, &index, entry).await
}

fn install_builtin(shell: &Shell, agent: &Builtin, spec: &str) -> Outcome {
    let dir = shell.home.agent_dir(agent.name);
    let parent = dir.parent().unwrap_or(&dir);
    os::disk::create_private_dir(parent)?;
    // Installed beside its place and then moved in, so that a failure leaves the old one working.
    let staging =
        tempfile::Builder::new().prefix(".install-").tempdir_in(parent).map_err(failed(&dir))?;
    let (new, old) = (staging.path().join("new"), staging.path().join("old"));
    sources::npm(shell, spec, &new)?;
    let program = format!("node_modules/.bin/{}", agent.command[0]);
    if !new.join(&program).exists() {
        return Err(Error::new(Code::LaunchFailed, format!("npm did not install {spec}")).into());
    }
    let _ = fs::rename(&dir, &old);
    fs::rename(&new, &dir).map_err(failed(&dir))?;
    let installed = json!({"name": agent.name, "package": spec, "path": dir.join(program)});
    shell.out.result(&installed, |_| ready(agent.title, agent.name))?;
    Ok(DONE)
}

async fn install_listed(shell: &Shell, index: &Index, entry: index::Entry) -> Outcome {
    let (source, launch) = entry.source()?;
    let (dir, file) = (shell.home.agent_dir(&entry.id), installed::file(&shell.home, &entry.id));
    os::disk::create_private_dir(&dir)?;
    // Some packages cannot be moved, so each install has a directory, which one small file names.
    let files = tempfile::Builder::new().prefix("files-").tempdir_in(&dir).map_err(failed(&dir))?;
    let (package, program) = match source {
        Source::Npm(spec) => (spec, sources::npm_program(shell, spec, files.path())?),
        Source::PyPi(spec) => (spec, sources::uv(shell, spec, files.path())?),
        Source::Archive(archive) => {
            (&*archive.archive, sources::unpack(shell, index, archive, files.path()).await?)
        }
    };
    let installed = Installed {
        description: one_line(entry.description.as_deref().unwrap_or(&entry.name), 200),
        version: entry.version.clone(),
        command: [vec![program.to_string_lossy().into_owned()], launch.args.clone()].concat(),
        env: launch.env.clone(),
    };
    let former =
        fs::read(&file).ok().and_then(|json| serde_json::from_slice::<Installed>(&json).ok());
    replace(&file, &json!(installed).to_string()).map_err(failed(&dir))?;
    let kept = files.keep();
    // A run may still be using the former install, so only those before it go.
    let former = former.and_then(|former| former.command.into_iter().next()).unwrap_or_default();
    for old in fs::read_dir(&dir).map_err(failed(&dir))?.flatten().map(|entry| entry.path()) {
        if old.is_dir() && old != kept && !Path::new(&former).starts_with(&old) {
            fs::remove_dir_all(&old).map_err(failed(&dir))?;
        }
    }
    let result =
        json!({"name": entry.id, "package": package, "version": entry.version, "path": program});
    shell.out.result(&result, |_| ready(&one_line(&entry.name, 64), &entry.id))?;
    Ok(DONE)
}

fn replace(file: &Path, text: &str) -> std::io::Result<()> {
    let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    new.write_all(text.as_bytes())?;
    new.as_file().sync_all()?;
    Ok(new.persist(file).map(drop)?)
}

fn failed(dir: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::io(format_args!("install into {}", dir.display()), error)
}

fn ready(title: &str, name: &str) -> String {
    format!("{title} is ready: `hostler run --agent {name} PROMPT`")
}
