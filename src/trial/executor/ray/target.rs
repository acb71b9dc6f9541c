//! Finds Ray and the cluster, and says what to do when either is missing.

use std::io::ErrorKind;
use std::net::{TcpStream, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use super::options::RayOptions;
use crate::input::Problem;
use crate::process::clip;

/// Ray's name for the cluster that this machine is part of.
const AUTO: &str = "auto";
const START: &str =
    "Start one with `ray start --head`, or name a running one with --ray-address HOST:PORT or RAY_ADDRESS.";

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
    pub fn of(options: &RayOptions, project_dir: &Path) -> Result<Self, Problem> {
        let given = options.address.clone().or(std::env::var("RAY_ADDRESS").ok());
        let address = given.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let beside_ray =
            || Some(which::which("ray").ok()?.with_file_name("python3")).filter(|it| it.exists());
        let python = match &options.python {
            Some(path) if path.contains('/') => project_dir.join(path),
            Some(name) => name.into(),
            None => beside_ray().unwrap_or("python3".into()),
        };
        let python = which::which(&python).map_err(|_| {
            let what =
                format!("--executor ray needs a Python with Ray, and `{}` was not found", python.display());
            Problem::new(what, "install it, or set `ray.python`")
        })?;
        Ok(Self { address: address.unwrap_or(AUTO.into()), python })
    }

    /// Fails if nothing listens there. Ray itself would go on trying for minutes.
    pub fn check_port(&self) -> Result<(), Problem> {
        let address = &self.address;
        if address == AUTO {
            return Ok(());
        }
        let place = address.strip_prefix("ray://").unwrap_or(address);
        if place.contains("://")
            || place.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_err())
        {
            return Err(Problem::new(
                format!("`{address}` is not a Ray cluster's address"),
                "write HOST:PORT as `ray start` printed it (not the dashboard's), ray://HOST:PORT or auto",
            ));
        }
        let reached = place.to_socket_addrs().and_then(|sockets| {
            let mut last = ErrorKind::NotFound.into();
            for socket in sockets {
                match TcpStream::connect_timeout(&socket, Duration::from_secs(10)) {
                    Ok(_) => return Ok(()),
                    Err(error) => last = error,
                }
            }
            Err(last)
        });
        reached.map_err(|error| Problem::new(format!("no Ray cluster answers at {address}: {error}"), START))
    }

    /// Whether Ray Client's server died as it started, which it does now and then
    /// (<https://github.com/ray-project/ray/issues/63202>).
    pub fn is_worth_another_try(&self, problem: &Problem) -> bool {
        self.address.starts_with("ray://") && problem.what.contains("Initialization failure from server")
    }

    /// Turns Ray's error into a problem with a remedy.
    pub fn explain(&self, step: Step, why: &str) -> Problem {
        let address = &self.address;
        let python = self.python.display();
        let why = clip(why, 1200);
        match step {
            Step::Import => Problem::new(
                format!("--executor ray needs Ray in {python}: {why}"),
                format!(
                    "Install the cluster's version with `{python} -m pip install 'ray[default]==VERSION'`, or set `ray.python` to a Python that has it."
                ),
            ),
            Step::Connect if why.to_lowercase().contains("authenticat") => Problem::new(
                format!("the Ray cluster at {address} did not let us in: {why}"),
                "Set RAY_AUTH_MODE=token, and RAY_AUTH_TOKEN_PATH to a file with the cluster's token.",
            ),
            Step::Connect if address == AUTO => {
                Problem::new(format!("found no Ray cluster on this machine: {why}"), START)
            }
            Step::Connect => Problem::new(
                format!("cannot join the Ray cluster at {address}: {why}"),
                "Run this on one of its nodes, or name it as ray://HOST:10001. Use its versions of Ray and Python, and set RAY_AUTH_MODE and RAY_AUTH_TOKEN_PATH if it has a token.",
            ),
            Step::Running => {
                Problem::new(format!("lost the Ray cluster at {address}: {why}"), "See `ray status`.")
            }
        }
    }
}
