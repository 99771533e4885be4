"""What one trace leaves."""

from typing import Callable, NamedTuple, Optional, Sequence


class Program(NamedTuple):
    """For one kind of call of one function."""

    #: Takes the values of the arguments. Gives None if the call is of another kind, and else a
    #: tuple with the result. The tuple is empty if the function is to run its own code.
    run: Callable[..., Optional[Sequence[object]]]
    #: Why it is to run its own code.
    refusal: Optional[str]
    #: The kind of each of its nodes.
    kinds: Sequence[str] = ()
    #: The number of torch calls that were traced.
    size: int = 0
