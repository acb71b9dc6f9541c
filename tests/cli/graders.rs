//! How answers are graded, and what becomes of a grader that fails.
