"""The part of a backend that leaves its spending to a `JobRunner`."""

from collections.abc import Collection

from qexec.backends.contract import Backend
from qexec.budget.usage import Outlook, Usage
from qexec.providers.runner import JobRunner
from qexec.support.randomness import Key


class Journalled(Backend):
    _runner: JobRunner

    @property
    def spent(self) -> Usage:
        return self._runner.spent

    def outlook(self) -> Outlook:
        return self._runner.outlook()

    def await_bills(self) -> bool:
        return self._runner.accountant.await_bills()

    def serve(self, run: str) -> None:
        self._runner.serve(run)

    def restore(self, spent: Usage | None) -> None:
        self._runner.restore(spent)

    def begin_run(self) -> None:
        self._runner.begin_run()

    def check_may_spend(self) -> None:
        self._runner.check_may_spend()

    def prepaid(self, keys: Collection[Key]) -> Usage:
        return self._runner.prepaid(keys)

    def wind_up(self) -> None:
        self._runner.wind_up()

    def pending(self) -> str | None:
        return self._runner.pending()

    def end_call(self, finished: bool) -> None:
        self._runner.end_call(finished)

    def close(self, finished: bool) -> None:
        self._runner.close(finished)
