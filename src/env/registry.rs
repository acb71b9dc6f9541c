//! Chooses the environment of a run.

use anyhow::Result;

use super::host::Host;
use super::namespace::Namespace;
use super::{Environment, Sandbox};
use crate::config::{Config, SandboxMode};
use crate::process::{check_interrupt, probe_sandbox};
use crate::workspace::CheckoutPool;

/// The type of [`choose_environment`].
pub type ChooseEnvironment = fn(&Config, &CheckoutPool) -> Result<Box<dyn Environment>>;

/// The most confined environment that the config wants and this machine can provide.
pub fn choose_environment(config: &Config, pool: &CheckoutPool) -> Result<Box<dyn Environment>> {
    if config.sandbox == SandboxMode::Off {
        return Ok(Box::new(Host(Sandbox::Off)));
    }
    let probed = probe_sandbox(&pool.folder("probe")?);
    check_interrupt()?;
    Ok(match probed {
        Ok(()) => Box::new(Namespace),
        Err(why) => Box::new(Host(Sandbox::Unavailable(why))),
    })
}
