"""Two agents, a feature each, with nothing shared."""

from crew.job import Clone, Job


def run(job: Job) -> Clone:
    members = job.members()
    job.work_side_by_side(members)
    return job.merge_unaided(members)
