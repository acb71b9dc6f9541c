//! The command line, used as a user would. One binary, since each one takes long to link.

mod apply;
mod common;
mod examples;
mod init;
mod no_config;
