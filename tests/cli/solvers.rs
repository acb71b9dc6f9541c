//! What a solver loads, and what becomes of one that fails.
