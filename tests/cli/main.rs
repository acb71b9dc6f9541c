//! The command line, used as a user would. One binary, since each one takes long to link.

#![expect(
    clippy::disallowed_types,
    clippy::disallowed_methods,
    reason = "tests run the binary on files that they write"
)]

mod agent_checks;
mod agent_tasks;
mod anomalies;
mod apply;
mod artifacts;
mod bad_input;
mod check;
mod cluster;
mod common;
mod completions;
mod confinement;
mod continuing;
mod crashes;
mod damage;
mod environment;
mod examples;
mod experiment;
mod experiment_scores;
mod from_git;
mod from_python;
mod gateway;
mod graders;
mod groups;
mod harbor;
mod held_out;
mod history;
mod html;
mod init;
mod inputs;
mod limits;
mod making_tasks;
mod model_backend;
mod no_config;
mod noise;
mod numbers;
mod objectives;
mod oversized;
mod patches;
mod pipes;
mod preparation;
mod processes;
mod proposers;
mod provider;
mod prune;
mod published_data;
mod pytest;
mod python_runs;
mod refine;
mod refusals;
mod reported_costs;
mod reports;
mod resume;
mod reuse;
mod savings;
mod scores;
mod simulated;
mod snapshots;
mod solvers;
mod stats;
mod stored_runs;
mod structure;
mod suites;
mod task_import;
mod task_review;
mod terminal;
mod trial_cap;
mod trying;
mod untidy;
mod user_files;
mod verify;
