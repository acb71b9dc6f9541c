//! What happens to the user's files and repositories.

mod copies;
mod delivery;
mod repositories;
