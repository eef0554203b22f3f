//! A real terminal: a shell in tmux, on a server of the sandbox's own.

use std::time::{Duration, Instant};

use super::{DEADLINE, Running, Sandbox, system_tool};

pub struct Tmux<'a>(&'a Sandbox);

impl<'a> Tmux<'a> {
    /// 100 columns by 30 rows. The server ends with the sandbox.
    pub fn start(sandbox: &'a Sandbox) -> Self {
        sandbox.install("tmux", &system_tool("tmux"));
        let tmux = Self(sandbox);
        tmux.call(&["new-session", "-d", "-x", "100", "-y", "30", "env", "PS1=outside> ", "sh"]);
        tmux.shows("outside>");
        tmux
    }

    #[track_caller]
    pub fn call(&self, args: &[&str]) -> String {
        let mut command = self.0.command("tmux");
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.root.join("tmux")).args(args);
        Running::spawn(&mut command).finish().ok().stdout
    }

    /// Runs a command in the shell, on a cleared screen. When it ends, `status=N` is shown.
    pub fn run(&self, command: &str) -> &Self {
        const CLEAR: &str = r"printf '\033[H\033[2J'";
        // Without the wait, `shows` could find what an earlier command left on the screen.
        self.write(CLEAR).press("Enter");
        self.until("a cleared screen", |screen| screen.trim() == "outside>");
        self.write(&format!("{CLEAR}; {command}; echo status=$?")).press("Enter")
    }

    pub fn write(&self, text: &str) -> &Self {
        self.call(&["send-keys", "-l", "--", text]);
        self
    }

    /// A key, by tmux's name for it.
    pub fn press(&self, key: &str) -> &Self {
        self.call(&["send-keys", key]);
        self
    }

    pub fn screen(&self) -> String {
        self.call(&["capture-pane", "-p", "-J"])
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        self.until(&format!("{text:?}"), |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn hides(&self, text: &str) -> &Self {
        self.until(&format!("no {text:?}"), |screen| !screen.contains(text))
    }

    #[track_caller]
    pub fn until(&self, what: &str, is_shown: impl Fn(&str) -> bool) -> &Self {
        let deadline = Instant::now() + DEADLINE;
        loop {
            let screen = self.screen();
            if is_shown(&screen) {
                return self;
            }
            assert!(Instant::now() < deadline, "expected {what}, but saw:\n{screen}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
