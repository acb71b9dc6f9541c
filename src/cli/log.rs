//! The diagnostic log on standard error, which `METAHARNESS_LOG` turns on.

use std::io::Write;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::output::{say, warn};

/// Starts the log if it is asked for. `METAHARNESS_DEBUG` is the same as `METAHARNESS_LOG=debug`.
pub fn start() {
    let asked = std::env::var("METAHARNESS_LOG").ok().filter(|filter| !filter.trim().is_empty());
    let Some(asked) = asked.or(std::env::var_os("METAHARNESS_DEBUG").map(|_| "debug".into())) else { return };
    let filter = parse(&asked).unwrap_or_else(|| {
        warn(&format!("METAHARNESS_LOG={asked} is not a level such as `info`, or a list such as `metaharness::trial=debug,info`; using `info`"));
        Targets::new().with_default(LevelFilter::INFO)
    });
    // A span's closing line has the time that it took.
    let lines = tracing_subscriber::fmt::layer()
        .with_span_events(FmtSpan::NEW | FmtSpan::CLOSE)
        .with_writer(|| Stderr);
    tracing_subscriber::registry().with(lines).with(filter).init();
}

fn parse(filter: &str) -> Option<Targets> {
    // `Targets` takes any other word for a module's name, so a misspelt level would log nothing.
    let is_meant = |part: &str| {
        part.contains('=') || part.starts_with("metaharness") || part.parse::<LevelFilter>().is_ok()
    };
    filter.parse().ok().filter(|_| filter.split(',').all(is_meant))
}

/// Writes the log to stderr, one line per write. It never fails, because `tracing` would panic if stderr were closed.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        say(String::from_utf8_lossy(line).trim_end());
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
