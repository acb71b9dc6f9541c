//! The uses of a checkout.

/// What a checkout is used for. Proposers and trials never share one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Proposer,
    Trial,
    /// The solver of `agent` tasks on the repository with this number.
    Solver(usize),
    /// The checks of the `agent` tasks on the repository with this number.
    Check(usize),
}
