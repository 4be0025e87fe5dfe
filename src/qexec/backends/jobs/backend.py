"""The part of a backend that leaves its spending to a `JobRunner`."""

from collections.abc import Collection

from qexec.backends.base import Backend
from qexec.backends.budget import Usage
from qexec.backends.jobs.runner import JobRunner


class Journalled(Backend):
    _runner: JobRunner

    @property
    def spent(self) -> Usage:
        return self._runner.spent

    def restore(self, spent: Usage) -> None:
        self._runner.restore(spent)

    def check_may_spend(self) -> None:
        self._runner.check_may_spend()

    def prepaid(self, requests: Collection[tuple[str, int]]) -> Usage:
        """What `spent` already holds for a run's requests, named by their purpose and step."""
        return self._runner.prepaid(requests)

    def pending(self) -> str | None:
        return self._runner.pending()

    def end_call(self, finished: bool) -> None:
        self._runner.end_call(finished)

    def close(self, finished: bool) -> None:
        self._runner.close(finished)
