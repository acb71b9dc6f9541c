"""Two agents that can see each other's commits through a remote."""

from crew.job import Clone, Job


def run(job: Job) -> Clone:
    members = job.members()
    job.work_side_by_side(members, job.share_remote(members))
    return job.merge_unaided(members)
