//! Turns a tree and a case into a trial: task types, graders, the trial cache and the spending account.

mod agent_run;
mod bench;
mod cluster;
mod dataset;
mod executor;
mod grade;
mod jsonl;
mod meter;
mod objective;
mod pacer;
mod pytest;
mod rubric;
mod score_line;
mod sheet;
mod site;
mod solving;
mod tasks;
mod validate;
mod wallet;
mod walls;

pub use agent_run::run_agent;
pub use bench::Bench;
pub use cluster::{Berth, Cluster, WORKER_COMMAND, serve};
pub use executor::{Executor, Local, WorkersLost};
pub use meter::{Models, outage_of};
pub use objective::Objective;
pub use pytest::require_pytest;
pub use rubric::required_count;
pub use sheet::{Measured, Sheet};
pub use site::{Attempt, Note, Site};
pub use solving::{Assignments, Checkouts, Workshop};
pub use tasks::missing_phrases;
pub use validate::validate;
pub use wallet::{OutOfMoney, Purchase, Reserved, SLACK, Spent, Ticket, Till, Wallet};
pub use walls::{Actor, Walls};
