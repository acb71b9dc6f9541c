//! The command line, used as a user would. One binary, since each one takes long to link.

mod apply;
mod bad_input;
mod check;
mod common;
mod confinement;
mod crashes;
mod damage;
mod examples;
mod gateway;
mod init;
mod limits;
mod no_config;
mod noise;
mod objectives;
mod oversized;
mod patches;
mod processes;
mod proposers;
mod provider;
mod pytest;
mod refine;
mod reports;
mod resume;
mod scores;
mod snapshots;
mod untidy;
