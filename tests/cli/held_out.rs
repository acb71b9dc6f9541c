//! What keeps held-out answers and scorers safe.
