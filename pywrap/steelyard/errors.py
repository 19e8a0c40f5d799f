"""The exceptions and the warning that Steelyard raises."""


class ModelError(ValueError):
    """The model or its data are wrong."""


class InferenceError(RuntimeError):
    """The run cannot give a trustworthy answer."""


class MemoryLimitError(MemoryError, ValueError):
    """The result asked for would not fit in this machine's memory."""


class CollapseWarning(UserWarning):
    """A few particles hold nearly all the weight, so estimates and their errors are unreliable."""
