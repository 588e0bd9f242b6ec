"""The errors that users and models are meant to see."""

from enum import StrEnum, auto


class Code(StrEnum):
    """Why something was refused. Clients get it in `data.code`."""

    @staticmethod
    def _generate_next_value_(name: str, *_: object) -> str:
        return name

    INVALID_PARAMS = auto()
    INVALID_CONFIG = auto()
    INVALID_STATE = auto()
    STORE_FAILED = auto()
    NOT_FOUND = auto()
    UNAUTHORIZED = auto()
    UNSUPPORTED_CAPABILITY = auto()
    DEPTH_EXCEEDED = auto()
    ACTIVATION_LIMIT_REACHED = auto()
    BUDGET_EXHAUSTED = auto()
    LIMIT_EXCEEDED = auto()
    INVALID_SCRIPT = auto()
    INVALID_SCOPE = auto()
    STALE_REVISION = auto()
    DEPENDENCY_CYCLE = auto()
    TASK_NOT_READY = auto()
    VERIFICATION_FAILED = auto()
    MERGE_CONFLICT = auto()
    BRANCH_CHANGED = auto()
    OWNED_ELSEWHERE = auto()


class Refusal(Exception):
    """Says what happened, to what, and what to do next."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class StoreFailure(Exception):
    """The database cannot be used. It is no `Refusal`, because no work may carry on past it."""


def first_leaf(error: BaseException) -> BaseException:
    return first_leaf(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
