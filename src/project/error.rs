//! The error for bad usage or configuration, which the command line reports with exit status 2.

/// A mistake in what the user gave us, found before anything is spent.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Builds an [`Invalid`] as an `anyhow::Error`, with `format!` syntax.
macro_rules! invalid {
    ($($arg:tt)*) => { anyhow::Error::new($crate::project::Invalid(format!($($arg)*))) };
}
pub(crate) use invalid;

/// The fix for an unknown name: the nearest known one, or else all of them.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let lower = name.to_lowercase();
    let nearest = known
        .iter()
        .map(|other| (strsim::jaro_winkler(&lower, &other.to_lowercase()), other))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, other)) if likeness >= 0.8 => format!("did you mean `{other}`?"),
        Some(_) => format!("use one of `{}`", known.join("`, `")),
        None => "remove it".to_owned(),
    }
}
