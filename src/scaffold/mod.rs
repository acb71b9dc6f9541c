//! New projects: a config that fits a user's folder, or a copy of an example. Nothing is overwritten.

mod examples;
mod files;
mod findings;
mod instructions;
mod profiles;
mod schema;

pub use examples::{example, example_names};
pub use files::{NewFile, write_new};
pub use findings::Findings;
pub use profiles::{Profile, onboarding_files};
pub use schema::{config_schema, tasks_schema};
