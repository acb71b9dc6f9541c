//! Tests of the loop that start no program. The agent, the task type, the grader, the environment, the executor and
//! the strategy are each replaced through their trait.

mod doubles;
mod project;
mod rounds;
mod seams;
