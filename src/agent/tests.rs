//! Tests of all four CLIs together: recorded and mangled streams, and command lines.

mod launches;
mod streams;
