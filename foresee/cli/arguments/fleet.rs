//! The arguments that name a queue and its workers.

use super::Machine;
use super::tuning::duration;
use clap::Args;
use foresee_jobs::{Error, Queue};
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
pub struct Server {
    /// A NATS server: nats://HOST:PORT or tls://HOST:PORT. A login comes before the host, or from NATS_USER and
    /// NATS_PASSWORD, or NATS_TOKEN
    #[arg(long, value_name = "URL")]
    queue: Option<String>,
    /// A NATS .creds file, or a file with an NKey's seed [default: NATS_CREDS or NATS_NKEY]
    #[arg(long, value_name = "FILE", requires = "queue")]
    creds: Option<PathBuf>,
    /// Use TLS, and trust these certificates in place of the system's [default: NATS_CA]
    #[arg(long, value_name = "FILE.pem", requires = "queue")]
    tls_ca: Option<PathBuf>,
    /// Use TLS, and show the server this certificate [default: NATS_CERT]
    #[arg(long, value_name = "FILE.pem", requires_all = ["queue", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// That certificate's key [default: NATS_KEY]
    #[arg(long, value_name = "FILE.pem", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Server {
    pub fn queue(&self) -> Result<Option<Queue>, Error> {
        let Some(url) = &self.queue else { return Ok(None) };
        let mut queue = Queue::new(url)?;
        let endpoint = &mut queue.endpoint;
        endpoint.credentials = self.creds.clone().or(endpoint.credentials.take());
        endpoint.authority = self.tls_ca.clone().or(endpoint.authority.take());
        endpoint.identity = self.tls_cert.clone().zip(self.tls_key.clone()).or(endpoint.identity.take());
        Ok(Some(queue))
    }
}

#[derive(Args)]
pub struct Workers {
    #[command(flatten)]
    server: Server,
    /// Which kind of the queue's workers: its id or part of its name, as `doctor --queue` lists them. For `dataset
    /// build`, `all` builds a dataset for each inside the output
    #[arg(id = "kind", long = "machine", value_name = "KIND", requires = "queue")]
    kind: Option<String>,
    /// How long to wait for a lost server, or for any worker, to come back [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = duration, requires = "queue")]
    queue_wait: Option<Duration>,
}

impl Workers {
    pub fn queue(&self) -> Result<Option<Queue>, Error> {
        Ok(self.server.queue()?.map(|mut queue| {
            queue.machine = self.kind.clone();
            queue.endpoint.patience = self.queue_wait.unwrap_or(queue.endpoint.patience);
            queue
        }))
    }
}

#[derive(Args)]
#[command(mut_arg("queue", |queue| queue.required(true)))]
pub struct Worker {
    #[command(flatten)]
    pub server: Server,
    /// What `doctor --queue` calls this worker [default: the host's name and this process's number]
    #[arg(long)]
    pub name: Option<String>,
    #[command(flatten)]
    pub machine: Machine,
}
