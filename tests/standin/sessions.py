"""Sessions and Batches, which expire. A Session is billed by the clock."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

IDLE_SECONDS = 60
"""A Session stays active, and billed, this long after each job."""


@dataclass
class Session:
    dedicated: bool
    max_ttl: float
    jobs: list = field(default_factory=list)
    closed_at: float = math.inf

    @property
    def started(self):
        return sorted((job for job in self.jobs if job.started), key=lambda job: job.started)

    @property
    def expires(self):
        """Its time runs from its first job's start, and never pauses."""
        return self.started[0].started + self.max_ttl if self.started else math.inf

    def accepting(self, now):
        return now < min(self.closed_at, self.expires)

    def active(self, now):
        return self.dedicated and any(now < job.ends + IDLE_SECONDS for job in self.started)

    def length(self, now):
        if not (jobs := self.started):
            return 0
        running = sum(min(job.ends, now) - job.started for job in jobs)
        idle_until = min(now, self.closed_at, self.expires)
        gaps = [*(b.started - a.ends for a, b in pairwise(jobs)), idle_until - jobs[-1].ends]
        return running + sum(min(max(gap, 0), IDLE_SECONDS) for gap in gaps)

    def details(self, now):
        busy = any(job.status in ("Queued", "Running") for job in self.jobs)
        state = "active" if self.active(now) else "inactive" if self.started else "open"
        if not self.accepting(now):
            state = "pending_closed" if busy else "closed"
        return {
            "mode": "dedicated" if self.dedicated else "batch",
            "state": state,
            "accepting_jobs": self.accepting(now),
            "max_ttl": self.max_ttl,
            "interactive_ttl": IDLE_SECONDS,
        }
