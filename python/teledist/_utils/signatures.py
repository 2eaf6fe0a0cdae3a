"""Shows the keywords that a function takes through `**options` in its signature."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Any


def keywords[F: Callable[..., Any]](names: type, *owners: Any, **defaults: Any) -> Callable[[F], F]:
    """Spell out a `TypedDict` of keywords for `help` and `inspect`, as `Unpack` does for editors.

    Their types and defaults are those of the fields of the dataclasses `owners`, which check them,
    except for a function's own `defaults`.
    """
    keyword_parameters = [
        inspect.Parameter(
            field.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=defaults.get(field.name, field.default),
            annotation=field.type,
        )
        for owner in owners
        for field in fields(owner)
        if field.name in names.__annotations__
    ]

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        named = [x for x in signature.parameters.values() if x.kind is not x.VAR_KEYWORD]
        vars(function)["__signature__"] = signature.replace(parameters=named + keyword_parameters)
        return function

    return decorate
