//! Finding the user's programs, so that a sandbox has them without what else is in the home.
//!
//! A tool's directory is never taken whole if it may have more than programs: `~/.cargo` has the
//! registry's token beside `bin`.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::Grant;

/// A variable that names a directory, the directory without it, and what is wanted from there.
const MANAGERS: [(&str, &str, &[&str]); 22] = [
    ("RUSTUP_HOME", "~/.rustup", &["toolchains", "settings.toml"]),
    ("CARGO_HOME", "~/.cargo", &["bin"]),
    ("NVM_DIR", "~/.nvm", &["nvm.sh", "nvm-exec", "alias", "versions"]),
    ("FNM_DIR", "~/.local/share/fnm", &["aliases", "node-versions"]),
    ("VOLTA_HOME", "~/.volta", &["bin", "tools"]),
    ("PNPM_HOME", "~/.local/share/pnpm", &["global", "nodejs"]),
    (
        "PYENV_ROOT",
        "~/.pyenv",
        &["bin", "libexec", "plugins", "pyenv.d", "shims", "version", "versions"],
    ),
    (
        "RBENV_ROOT",
        "~/.rbenv",
        &["bin", "libexec", "plugins", "rbenv.d", "shims", "version", "versions"],
    ),
    ("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python", WHOLE),
    ("UV_TOOL_DIR", "~/.local/share/uv/tools", WHOLE),
    ("PIPX_HOME", "~/.local/share/pipx", &["shared", "venvs"]),
    ("ASDF_DATA_DIR", "~/.asdf", &["bin", "installs", "lib", "plugins", "shims"]),
    ("MISE_DATA_DIR", "~/.local/share/mise", &["installs", "plugins", "shims"]),
    ("SDKMAN_DIR", "~/.sdkman", &["candidates"]),
    ("", "~/.tool-versions", WHOLE),
    ("JAVA_HOME", "", WHOLE),
    ("GOROOT", "", WHOLE),
    // A company's proxy may sign with an authority of its own.
    ("SSL_CERT_FILE", "", WHOLE),
    ("SSL_CERT_DIR", "", WHOLE),
    ("CURL_CA_BUNDLE", "", WHOLE),
    ("REQUESTS_CA_BUNDLE", "", WHOLE),
    ("NODE_EXTRA_CA_CERTS", "", WHOLE),
];
const WHOLE: &[&str] = &[""];
const VERSIONS: [&str; 3] = ["RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION"];
/// The parent of a `bin` is one installation if it has any of these: Go, Java, a venv, conda.
const MARKS: [&str; 4] = ["go.env", "release", "pyvenv.cfg", "conda-meta"];
const BESIDE_BIN: [&str; 5] = ["lib", "lib64", "libexec", "include", "share"];
/// They are large, and their links stay in the system's directories.
const SYSTEM_BINS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];
const LINK_HOPS: usize = 8;

pub fn is_variable(name: &str) -> bool {
    VERSIONS.contains(&name) || MANAGERS.iter().any(|manager| manager.0 == name)
}

#[derive(Default)]
pub struct Toolchains {
    /// To be seen inside, as the user's settings name them.
    pub paths: BTreeSet<PathBuf>,
    /// Where their credentials may be, which are seen too if these are in a system directory.
    pub homes: BTreeSet<PathBuf>,
    /// With links resolved, as are the next.
    user_home: PathBuf,
    data_homes: Vec<PathBuf>,
    /// An agent can write in these, and so could plant a link to anything.
    untrusted: Vec<PathBuf>,
    searched: BTreeSet<PathBuf>,
}

impl Toolchains {
    pub fn find(grant: &Grant, user_home: PathBuf, untrusted: Vec<PathBuf>) -> Self {
        let data_homes =
            grant.data_homes.iter().filter_map(|dir| dir.canonicalize().ok()).collect();
        let (env, mut found) =
            (&grant.env, Self { user_home, data_homes, untrusted, ..Self::default() });
        for (variable, usual, wanted) in MANAGERS {
            let named = env.get(variable).filter(|dir| !dir.is_empty());
            let dir = PathBuf::from(env.expand_home(named.unwrap_or(usual)));
            for part in wanted {
                found.add(&dir.join(part).components().collect::<PathBuf>());
            }
            found.homes.extend(found.resolve(&dir));
        }
        for dir in std::env::split_paths(env.get("PATH").unwrap_or_default()) {
            found.add_bin(&dir);
        }
        found
    }

    /// None if it is missing, or is nothing that a sandbox may see for the sake of a program.
    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok().filter(|_| path.is_absolute())?;
        let overlaps = |dir: &PathBuf| {
            // A home that is itself a repository has the user's programs all the same.
            let is_inside = real.starts_with(dir) || path.starts_with(dir);
            dir.starts_with(&real) || (is_inside && !self.user_home.starts_with(dir))
        };
        let has_home =
            self.data_homes.iter().chain([&self.user_home]).any(|it| it.starts_with(&real));
        (!has_home && !self.untrusted.iter().any(overlaps)).then_some(real)
    }

    fn add(&mut self, path: &Path) -> Option<PathBuf> {
        let real = self.resolve(path)?;
        self.paths.insert(path.to_owned());
        Some(real)
    }

    /// A directory of programs, with their libraries and whatever its links lead to.
    fn add_bin(&mut self, dir: &Path) {
        let Some(real) = self.add(dir).filter(|real| self.searched.insert(real.clone())) else {
            return;
        };
        if SYSTEM_BINS.iter().any(|system| real == Path::new(system)) {
            return;
        }
        match real.parent() {
            Some(modules) if modules.ends_with("node_modules") => drop(self.add(modules)),
            Some(prefix) if real.ends_with("bin") && prefix != self.user_home => {
                let beside: &[&str] = match prefix {
                    _ if MARKS.iter().any(|mark| {
                        prefix.join(mark).is_file() || prefix.join(mark).join("history").is_file()
                    }) =>
                    {
                        WHOLE
                    }
                    _ if prefix.join("Cellar").is_dir() => &["Cellar", "opt", "lib", "share"],
                    _ => &BESIDE_BIN,
                };
                for name in beside {
                    self.add(&prefix.join(name).components().collect::<PathBuf>());
                }
            }
            _ => {}
        }
        for entry in fs::read_dir(&real).into_iter().flatten().flatten() {
            let is_program =
                |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
            if entry.file_type().is_ok_and(|kind| kind.is_symlink())
                && entry.path().metadata().is_ok_and(is_program)
            {
                self.add_program(&entry.path());
            }
        }
    }

    /// A file, with its package or its installation, and each link on the way to it.
    pub fn add_program(&mut self, program: &Path) {
        let next =
            |link: &PathBuf| Some(link.parent()?.canonicalize().ok()?.join(link.read_link().ok()?));
        for hop in std::iter::successors(Some(program.to_owned()), next).take(LINK_HOPS) {
            let Some(dir) = hop.parent().filter(|_| self.resolve(&hop).is_some()) else { return };
            let real = dir.canonicalize().unwrap_or_default();
            match real.ancestors().filter(|dir| dir.ends_with("node_modules")).last() {
                Some(modules) => drop(self.add(modules)),
                None if real.ends_with("bin") => self.add_bin(&real),
                None => {}
            }
            if !self.searched.contains(dir) && !hop.iter().any(|part| part == "..") {
                self.add(&hop);
            } else if !hop.is_symlink() {
                self.add(&real.join(hop.file_name().unwrap_or_default()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::model::Environment;

    #[test]
    fn programs_are_found_without_what_lies_beside_them() {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().canonicalize().unwrap();
        let programs = ".cargo/bin/cargo .local/share/tool/v1 .local/lib/python3/site app/bin/x \
                        app/lib/y js/node_modules/p/cli.js shop/bin/own bin/mine";
        let others = ".cargo/credentials.toml .local/share/secrets .ssh/key app/data src/code \
                      .rustup/toolchains/stable/a .local/bin/.keep";
        for (files, mode) in [(programs, 0o755), (others, 0o600)] {
            for file in files.split_whitespace().map(|file| home.join(file)) {
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(&file, "").unwrap();
                fs::set_permissions(&file, fs::Permissions::from_mode(mode)).unwrap();
            }
        }
        fs::rename(home.join(".local"), home.join("moved")).unwrap();
        symlink("moved", home.join(".local")).unwrap();
        symlink("../share/tool/v1", home.join(".local/bin/tool")).unwrap();
        symlink(home.join("js/node_modules/p/cli.js"), home.join(".local/bin/p")).unwrap();
        symlink(home.join(".ssh/key"), home.join(".local/bin/no-program")).unwrap();
        symlink(home.join(".ssh"), home.join("shop/planted")).unwrap();
        let path = ["", ".local/bin", "app/bin", "bin", "shop/bin", "shop/planted"];
        let path = path.map(|dir| home.join(dir).display().to_string()).join(":") + ":.:/";
        let env = [("HOME", home.display().to_string()), ("PATH", path)];
        let env = Environment(env.map(|(name, value)| (name.to_owned(), value)).into());

        let found = Toolchains::find(
            &Grant::new(&Default::default(), &env),
            home.clone(),
            vec![home.join("shop")],
        );
        let real = |path: &Path| path.canonicalize().unwrap();
        let is_seen = |file: &&str| {
            found.paths.iter().any(|dir| real(&home.join(file)).starts_with(real(dir)))
        };
        let unseen: Vec<_> = programs.split_whitespace().filter(|file| !is_seen(file)).collect();
        assert_eq!(unseen, ["shop/bin/own"]);
        let seen: Vec<_> =
            others.split_whitespace().chain(["shop/planted"]).filter(is_seen).collect();
        assert_eq!(seen, [".rustup/toolchains/stable/a", ".local/bin/.keep"]);
    }
}
