//! A NATS server on the loopback address, and processes that end with their test.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Killed when dropped.
pub struct Running(pub Child);

impl Running {
    pub fn quietly(mut command: Command) -> Self {
        let spawned = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Self(spawned.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program())))
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub struct Server {
    pub port: u16,
    folder: PathBuf,
    process: Option<Running>,
}

impl Server {
    /// With JetStream's store in `folder`, and these further lines of configuration.
    pub fn new(folder: &Path, settings: &str) -> Self {
        let port = free_port();
        let configuration = format!("listen: 127.0.0.1:{port}\njetstream {{ store_dir: store }}\n{settings}\n");
        std::fs::write(folder.join("nats.conf"), configuration).unwrap();
        let mut server = Self { port, folder: folder.into(), process: None };
        server.start();
        server
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn start(&mut self) {
        self.kill();
        // Debian puts it in a folder that is not on every user's path.
        let debian = Path::new("/usr/sbin/nats-server");
        let mut command = Command::new(if debian.exists() { debian } else { "nats-server".as_ref() });
        command.args(["-c", "nats.conf"]).current_dir(&self.folder);
        let process = self.process.insert(Running::quietly(command));
        let started = Instant::now();
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            assert!(!process.has_ended() && started.elapsed() < Duration::from_secs(60), "nats-server did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
