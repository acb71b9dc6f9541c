//! New projects: a config that fits a user's folder, a copy of an example, or our skill. Nothing is overwritten.

mod examples;
mod files;
mod findings;
mod instructions;
mod profiles;
mod schema;
mod skill;

pub use examples::{example, example_names};
pub use files::{NewFile, write_new};
pub use findings::Findings;
pub use profiles::{Profile, onboarding_files};
pub use schema::{config_schema, tasks_schema};
pub use skill::{SkillStatus, write_skill};
