//! The container engine of this machine: whether it answers, and the removal of what trials have left in it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use regex::Regex;

use crate::input::Problem;
use crate::process::{Finished, Job};
use crate::stats::derive_seed;
use crate::workspace::CheckoutPool;

const TIMEOUT: Duration = Duration::from_secs(120);

/// What trials leave, in the order of its removal: the arguments that list it, and those that remove it. Each line of a
/// list begins with the thing's id, and holds the name of its trial.
const LEFTOVERS: [(&[&str], &[&str]); 4] = [
    (&["ps", "--all", "--format", "{{.ID}} {{.Labels}}"], &["rm", "--force", "--volumes"]),
    (&["network", "ls", "--format", "{{.Name}}"], &["network", "rm"]),
    (&["volume", "ls", "--format", "{{.Name}}"], &["volume", "rm"]),
    (&["images", "--format", "{{.Repository}}"], &["rmi"]),
];

/// The `docker` or `podman` program.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Engine(pub &'static str);

/// Stands for the folder of this user's pools on this machine. Others may share the engine, and their trials are
/// never taken for abandoned.
fn machine_tag() -> String {
    let root = CheckoutPool::root().metadata().map(|stat| stat.ino()).unwrap_or_default();
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    format!("{:08x}", derive_seed(root, &host, 0) >> 32)
}

/// A start for the names of one Harbor process's trials. Compose puts a trial's name on all that it makes for it.
pub(super) fn new_prefix(pool: &CheckoutPool) -> String {
    format!("mh-{}-{}-{}-", machine_tag(), pool.name(), &uuid::Uuid::new_v4().simple().to_string()[..6])
}

/// The sockets of this machine's engines. Whoever can use one can read every task's image, and mount any folder.
pub(super) fn engine_sockets() -> Vec<PathBuf> {
    let variable = |name: &str| std::env::var(name).ok();
    let stated = ["DOCKER_HOST", "CONTAINER_HOST"]
        .into_iter()
        .filter_map(|name| Some(variable(name)?.strip_prefix("unix://")?.into()));
    let folders = ["/run".to_owned()].into_iter().chain(variable("XDG_RUNTIME_DIR"));
    let usual = folders
        .flat_map(|folder| ["docker.sock", "podman/podman.sock"].map(|name| Path::new(&folder).join(name)));
    stated.chain(usual).filter_map(|socket: PathBuf| socket.canonicalize().ok()).collect()
}

impl Engine {
    /// The engine behind Harbor's `environment`, if that runs its containers here.
    pub fn of(environment: Option<&str>) -> Option<Self> {
        ["docker", "podman"].into_iter().find(|name| *name == environment.unwrap_or("docker")).map(Self)
    }

    fn ask(self, arguments: &[&str]) -> Result<Finished> {
        Job::new([self.0].iter().chain(arguments), Path::new("/"), TIMEOUT).despite_interrupt().run()
    }

    /// What keeps it from running a task, if anything does.
    pub fn problem(self) -> Result<Option<Problem>> {
        let name = self.0;
        if which::which(name).is_err() {
            return Ok(Some(Problem::new(
                format!("Harbor needs a container engine, and `{name}` is not on the PATH"),
                "install Docker with its Compose plugin, or podman, or name a cloud provider as `environment` (see docs/harbor.md)",
            )));
        }
        let info = self.ask(&["info", "--format", "{{json .}}"])?;
        if !info.succeeded() || info.stdout.contains("\"ServerErrors\":[\"") {
            let said =
                info.stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it has no server");
            return Ok(Some(Problem::new(
                format!("the container engine does not answer `{name} info`: {said}"),
                "install and start Docker Engine, or point DOCKER_HOST at podman's socket (see docs/harbor.md)",
            )));
        }
        if name == "docker" && !self.ask(&["compose", "version"])?.succeeded() {
            return Ok(Some(Problem::new(
                "Harbor needs `docker compose`, which this Docker lacks",
                "install the Compose plugin, version 2 or later",
            )));
        }
        Ok(None)
    }

    /// Removes what is left of the trials whose names start with `prefix`, and of those whose metaharness has died.
    pub fn sweep(self, prefix: Option<&str>) -> Result<()> {
        let name = format!("(?:^|/|compose\\.project[=:])(mh-{}-([0-9a-f]+)-[0-9a-f]+-)", machine_tag());
        let name = Regex::new(&name)?;
        let is_left = |line: &&str| {
            name.captures(line)
                .is_some_and(|found| prefix == Some(&found[1]) || CheckoutPool::is_abandoned(&found[2]))
        };
        for (list, remove) in LEFTOVERS {
            let find = || -> Result<Vec<String>> {
                let listed = self.ask(list)?;
                if !listed.succeeded() {
                    bail!("`{} {}` {}", self.0, list[0], listed.explain());
                }
                let ids = listed.stdout.lines().filter(is_left).filter_map(|line| line.split(' ').next());
                Ok(ids.map(str::to_owned).collect())
            };
            let ids = find()?;
            if ids.is_empty() {
                continue;
            }
            let arguments: Vec<&str> = remove.iter().copied().chain(ids.iter().map(String::as_str)).collect();
            let removed = self.ask(&arguments)?;
            // Another run may have removed the same things just now.
            if !removed.succeeded() && !find()?.is_empty() {
                bail!("`{} {}` {}", self.0, arguments.join(" "), removed.explain());
            }
        }
        Ok(())
    }
}
