//! The real `paylatch dev` binary, as a child process that can be killed and started again.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use tempfile::TempDir;
use tokio::sync::watch;

use crate::harness::SECRETS;

pub struct Server {
    home: TempDir,
    reconcile_every: &'static str,
    child: Mutex<Option<Child>>,
    /// `None` while it is down, so that nothing is sent to a port that another test may take.
    url: watch::Sender<Option<String>>,
}

impl Server {
    pub fn new(config: &str, reconcile_every: &'static str) -> Self {
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("paylatch.toml"), config).unwrap();
        Self { home, reconcile_every, child: Mutex::default(), url: watch::Sender::new(None) }
    }

    pub fn data(&self) -> PathBuf {
        self.home.path().join("data")
    }

    fn log(&self) -> PathBuf {
        self.home.path().join("log")
    }

    /// Returns once it listens.
    pub async fn start(&self) {
        let log = File::options().create(true).append(true).open(self.log()).unwrap();
        let binary = std::env::var("PAYLATCH_BIN");
        let mut child = Command::new(binary.as_deref().unwrap_or(env!("CARGO_BIN_EXE_paylatch")))
            .args(["dev", "--config", "paylatch.toml", "--data", "data", "--listen", "127.0.0.1:0"])
            .args(["--reconcile-every", self.reconcile_every])
            .current_dir(&self.home)
            .env_clear()
            .envs(SECRETS)
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(self.child.lock().unwrap().replace(child).is_none(), "it was already running");
        let first = tokio::task::spawn_blocking(move || lines.next()).await.unwrap();
        let first = first.expect("the server ended before it listened").unwrap();
        self.url.send_replace(first.rsplit(' ').next().map(String::from));
    }

    /// Sends SIGKILL to its pid, and returns once it is gone.
    pub fn kill(&self) {
        self.url.send_replace(None);
        let mut child = self.child.lock().unwrap().take().expect("it was started");
        assert_eq!(child.try_wait().unwrap(), None, "the server ended by itself");
        child.kill().unwrap();
        child.wait().unwrap();
    }

    /// Waits until it is up.
    pub async fn url(&self) -> String {
        self.url.subscribe().wait_for(Option::is_some).await.unwrap().clone().unwrap()
    }

    /// Its resident heap and stacks. Pages of the executable are left out.
    pub fn memory_kib(&self) -> u64 {
        let pid = self.child.lock().unwrap().as_ref().expect("it was started").id();
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        line.expect("it is running").trim_end_matches("kB").trim().parse().unwrap()
    }

    /// The warnings, errors and panics of all its runs.
    pub fn complaints(&self) -> Vec<String> {
        let log = fs::read(self.log()).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        log.lines().filter(|line| !line.contains("INFO")).map(String::from).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(Some(child)) = self.child.get_mut() {
            drop(child.kill().and_then(|()| child.wait()));
        }
        if std::thread::panicking() {
            self.complaints().iter().rev().take(20).rev().for_each(|line| eprintln!("{line}"));
        }
    }
}
