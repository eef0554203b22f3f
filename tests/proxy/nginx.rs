//! nginx on loopback, with the manual's own `location` block and a certificate made for the test.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::Command,
};

use crate::support::{Running, Sandbox, eventually, system_tool, write_file};

const MANUAL: &str = include_str!("../../docs/security.md");

pub struct Nginx {
    pub url: String,
    /// The certificate of the authority that vouches for it.
    pub authority: PathBuf,
    _process: Running,
}

impl Nginx {
    /// Starts the daemon of `server` with this proxy as its `public_url`, and then the proxy.
    pub fn before(server: &Sandbox) -> Self {
        let reserved = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = reserved.local_addr().unwrap();
        let url = format!("https://localhost:{}", address.port());
        server.configure(&format!("public_url = '{url}'"));
        server.hostler(&["ls"]).ok();

        let dir = server.root.join("nginx");
        let daemon = server.daemon_info();
        let location = location().replace("http://127.0.0.1:7468", daemon["url"].as_str().unwrap());
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid pid; events {{}}
             http {{ access_log off; {temporary} server {{
                 listen {address} ssl; ssl_certificate site.pem; ssl_certificate_key site.key;
                 {location}
             }} }}"
        );
        write_file(&dir.join("nginx.conf"), config);
        let tool = |name| {
            let mut command = Command::new(system_tool(name));
            command.env_clear().current_dir(&dir);
            command
        };
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        for certificate in [
            "-subj /CN=authority -keyout ca.key -out ca.pem",
            "-subj /CN=localhost -keyout site.key -out site.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE",
        ] {
            let words = new.split(' ').chain(certificate.split(' '));
            Running::spawn(tool("openssl").args(words)).finish().ok();
        }
        drop(reserved);
        let arguments = ["-e", "error.log", "-c", "nginx.conf", "-p"];
        let process = Running::spawn(tool("nginx").args(arguments).arg(&dir));
        eventually("nginx to listen", || {
            assert!(
                process.process().is_alive(),
                "{:?}",
                fs::read_to_string(dir.join("error.log"))
            );
            TcpStream::connect(address).ok()
        });
        Self { url, authority: dir.join("ca.pem"), _process: process }
    }
}

fn location() -> &'static str {
    let block = &MANUAL[MANUAL.find("location / {").unwrap()..];
    &block[..=block.find('}').unwrap()]
}
