"""What Pelton raises. The text of each exception is the message that the command would print."""


class PeltonError(Exception):
    """Any of the others."""


class SqlError(PeltonError):
    """A statement or a step of a DataFrame makes no sense, or is not supported."""


class SettingError(PeltonError):
    """A setting is unknown, or has a bad value."""


class InputError(PeltonError):
    """A file or a table is missing, damaged or in the way."""


class ExecutionError(PeltonError):
    """A query failed as it ran."""


class DeviceError(PeltonError):
    """The GPU is missing, or has failed."""


class ClusterError(PeltonError):
    """The cluster cannot be reached, or cannot finish the job."""


class CancelledError(PeltonError):
    """The query was cancelled."""


class PeltonWarning(UserWarning):
    """Something in a file was skipped or guessed."""


# Spark has one class for bad statements and for missing files.
AnalysisException = (SqlError, InputError)


def _of_kind(kind: str, message: str) -> PeltonError:
    error: PeltonError = globals()[f"{kind}Error"](message)
    return error
