"""One harness a file. Each has TASKS, the kinds of task that it takes, and run(trial)."""
