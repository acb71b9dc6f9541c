"""One file a topology. Each has `run(job)`, which returns the clone to be graded."""
