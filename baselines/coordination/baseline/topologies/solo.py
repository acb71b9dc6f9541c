"""One agent builds both features."""

from crew.job import Clone, Job


def run(job: Job) -> Clone:
    clone = job.clone("solo")
    job.work(
        clone, f"Implement both features in the repository in your folder:\n{job.both_features()}"
    )
    return clone
