//! A small tmpfs in a mount namespace of the test's own, to fill up.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Running, Sandbox, is_root, system_tool};

pub struct Mount {
    /// The test itself stays outside the namespace, and looks in by this path.
    pub dir: PathBuf,
    /// Holds the namespace until its input ends.
    _holder: Running,
}

impl Sandbox {
    /// Every later command sees 16 MiB at `dir`. The mount must outlive the sandbox.
    pub fn mount_small_disk(&mut self, dir: &Path) -> Mount {
        let mut unshare = Command::new(system_tool("unshare"));
        unshare.env_clear().args(["--mount", "--propagation=private"]);
        if !is_root() {
            unshare.arg("--map-root-user");
        }
        let mount =
            r#""$0" -n -t tmpfs -o size=16m,mode=700 tmpfs "$1" && echo ready && read -r _"#;
        unshare.arg(system_tool("sh")).args(["-c", mount]).arg(system_tool("mount"));
        let mut holder = Running::spawn(unshare.arg(dir));
        assert_eq!(holder.line(), "ready");

        let pid = holder.process().pid;
        let mut enter = vec![system_tool("nsenter").into(), format!("--target={pid}").into()];
        if !is_root() {
            enter.extend(["--user".into(), "--preserve-credentials".into()]);
        }
        enter.extend(["--mount".into(), system_tool("env").into(), "-C".into()]);
        enter.push(self.repo.clone().into());
        self.wrap(enter);
        Mount { dir: format!("/proc/{pid}/root{}", dir.display()).into(), _holder: holder }
    }
}

impl Mount {
    pub fn fill(&self) {
        self.fill_but(0);
    }

    /// Leaves about this many bytes free.
    pub fn fill_but(&self, bytes: u64) {
        let mut filler =
            File::options().create(true).append(true).open(self.dir.join("filler")).unwrap();
        let error = std::iter::repeat_with(|| filler.write_all(&[0; 4096])).find_map(Result::err);
        assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
        filler.set_len(filler.metadata().unwrap().len() - bytes).unwrap();
    }

    pub fn free(&self) {
        fs::remove_file(self.dir.join("filler")).unwrap();
    }
}
