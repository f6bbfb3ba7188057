"""Frozen, typed options whose errors name the key and suggest the right spelling."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from sideband.core.errors import InputError, require

T = TypeVar("T")

Several: TypeAlias = Annotated[
    tuple[T, ...], BeforeValidator(lambda value: [value] if isinstance(value, str | int | float) else value)
]
"""A list, of which a single item may stand alone."""

Expression: TypeAlias = Annotated[str, BeforeValidator(lambda v: str(v).lower() if isinstance(v, bool) else v)]
"""Text, which YAML may have read as true or false."""


class Options(BaseModel):
    """The base of recipes and of the job file's sections. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    def __init__(self, /, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise InputError(explain(error)) from None

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, options: Any) -> Any:
        if not isinstance(options, Mapping):
            return options
        for key in options:
            require(str(key), cls.model_fields, "option")
        # A key with nothing after it, as when its entries are commented out, takes its default.
        fields = cls.model_fields
        return {
            key: value
            for key, value in options.items()
            if value is not None or fields[key].is_required() or _allows_none(fields[key].annotation)
        }


def _allows_none(annotation: Any) -> bool:
    return type(None) in getattr(annotation, "__args__", ())


def explain(error: ValidationError) -> str:
    """The first of pydantic's complaints as one line. Of a union's, the one that got furthest."""
    problems = error.errors()
    first = problems[0]["loc"][:1]
    problem = max(
        (problem for problem in problems if problem["loc"][:1] == first),
        key=lambda problem: (problem["type"] == "value_error", len(problem["loc"])),
    )
    keys = [
        str(part)
        for part in problem["loc"]
        if "[" not in str(part) and str(part).removeprefix("constrained-") not in ("float", "int", "str", "bool")
    ]
    if problem["type"] == "value_error":
        text = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        text = "this key is required"
    elif problem["input"] is None:
        text = "it has no value"
    else:
        expected = "should be keys with values" if problem["type"] == "model_type" else problem["msg"]
        text = f"{expected.removeprefix('Input ')}, not {repr(problem['input'])[:80]}"
    return ": ".join([*keys, text])
