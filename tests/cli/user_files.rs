//! What happens to the user's files and repositories.
