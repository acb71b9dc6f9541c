//! Finds Ray and the cluster, and says what to do when either is missing.

use std::net::{TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;

use crate::config::Project;
use crate::input::invalid;

/// Ray's name for the cluster that this machine is part of.
const AUTO: &str = "auto";
const MOST_CONNECTS: u32 = 6;
const START: &str =
    "Start one with `ray start --head`, or name a running one with --ray-address HOST:PORT or RAY_ADDRESS";

/// A cluster, and the Python that reaches it.
#[derive(Clone, PartialEq)]
pub struct Target {
    pub address: String,
    pub python: PathBuf,
}

/// What the bridge was doing when it failed.
#[derive(Clone, Copy, Deserialize)]
pub enum Step {
    Import,
    Connect,
    Running,
}

impl Target {
    pub fn of(project: &Project) -> Result<Self> {
        let ray = &project.config.ray;
        let given = ray.address.clone().or(std::env::var("RAY_ADDRESS").ok());
        let address = given.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let beside_ray =
            || Some(which::which("ray").ok()?.with_file_name("python3")).filter(|it| it.exists());
        let python = match &ray.python {
            Some(path) if path.contains('/') => project.dir.join(path),
            Some(name) => name.into(),
            None => beside_ray().unwrap_or("python3".into()),
        };
        Ok(Self { address: address.unwrap_or(AUTO.into()), python: which::which(&python).map_err(|_| {
            invalid!("--executor ray needs a Python with Ray, and `{}` was not found; install it, or set `ray.python`", python.display())
        })? })
    }

    /// Fails if nothing listens there. Ray itself would go on trying for minutes.
    pub fn knock(&self) -> Result<()> {
        let address = &self.address;
        if address == AUTO {
            return Ok(());
        }
        let place = address.strip_prefix("ray://").unwrap_or(address);
        if place.contains("://")
            || place.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_err())
        {
            return Err(invalid!(
                "`{address}` is not a Ray cluster's address; write HOST:PORT as `ray start` printed it (not the dashboard's), ray://HOST:PORT or auto"
            ));
        }
        let reached = place.to_socket_addrs().and_then(|mut sockets| {
            let mut last = Err(std::io::ErrorKind::NotFound.into());
            while let (Err(_), Some(socket)) = (&last, sockets.next()) {
                last = TcpStream::connect_timeout(&socket, Duration::from_secs(10));
            }
            last
        });
        reached.map(drop).map_err(|error| invalid!("no Ray cluster answers at {address}: {error}\n{START}."))
    }

    /// Calls `connect` again if Ray Client's server died as it started, which it does now and then
    /// (<https://github.com/ray-project/ray/issues/63202>).
    pub fn persist<T>(&self, connect: impl Fn() -> Result<T>) -> Result<T> {
        let may_pass = |error: &anyhow::Error| {
            self.address.starts_with("ray://")
                && error.to_string().contains("Initialization failure from server")
        };
        (1..MOST_CONNECTS)
            .map(|_| connect())
            .find(|result| !result.as_ref().is_err_and(may_pass))
            .unwrap_or_else(connect)
    }

    /// What Ray said, with the remedy.
    pub fn explain(&self, step: Step, why: &str) -> String {
        let (address, python) = (&self.address, self.python.display());
        let why = crate::process::clip(why, 1200);
        match step {
            Step::Import => format!(
                "--executor ray needs Ray in {python}: {why}\nInstall the cluster's version with `{python} -m pip install 'ray[default]==VERSION'`, or set `ray.python` to a Python that has it."
            ),
            Step::Connect if why.to_lowercase().contains("authenticat") => format!(
                "the Ray cluster at {address} did not let us in: {why}\nSet RAY_AUTH_MODE=token, and RAY_AUTH_TOKEN_PATH to a file with the cluster's token."
            ),
            Step::Connect if address == AUTO => {
                format!("found no Ray cluster on this machine: {why}\n{START}.")
            }
            Step::Connect => format!(
                "cannot join the Ray cluster at {address}: {why}\nRun this on one of its nodes, or name it as ray://HOST:10001. Use its versions of Ray and Python, and set RAY_AUTH_MODE and RAY_AUTH_TOKEN_PATH if it has a token."
            ),
            Step::Running => format!("lost the Ray cluster at {address}: {why}\nSee `ray status`."),
        }
    }
}
