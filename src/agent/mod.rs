//! The agents that edit a workspace, as proposers and as solvers alike. Each is listed in `registry`.

mod claude;
mod cli;
mod codex;
mod command;
mod fake;
mod gemini;
mod instructions;
mod kind;
mod model;
mod ollama;
mod outcome;
mod pi;
mod registry;
mod retry;
mod reviser;
#[cfg(test)]
mod scripted;
mod session;
#[cfg(test)]
mod tests;

pub use instructions::{
    HarnessFiles, Loaded, SHARED_SKILLS, SKILL_FILE, SKILL_FOLDERS, imports, instruction_place,
    is_skills_folder, main_instruction_files, skill_name,
};
pub use kind::{Agent, AgentKind, Billing, Direct, SandboxProbe, version_of};
pub use outcome::{Outcome, Status};
pub use registry::{
    AGENTS, SolverChoice, block_schema, changed_solver_keys, configure, find, proposal_timeout, proposer,
    proposers, solver,
};
pub use retry::{Conclusion, SessionOwner, run_sessions};
pub use reviser::{REVISER, Reviser};
pub use session::{Editable, RequiredText, Session};
