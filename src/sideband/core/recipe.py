"""Recipes: a method's name and options, from which its models are made."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import ValidatorFunctionWrapHandler, model_validator

from sideband.core import registry
from sideband.core.errors import InputError, suggest
from sideband.core.options import Options


class Recipe(Options):
    """A frozen set of options for one method. The first line of its docstring describes the method.

    A field annotated with the base class of a kind, such as ``Classifier``, takes a recipe, a registered
    name, or a mapping with the key ``method``. That is how recipes nest.
    """

    kind: ClassVar[str]
    name: ClassVar[str] = ""

    @model_validator(mode="wrap")
    @classmethod
    def _choose_method(cls, value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        if cls.name or not isinstance(value, str | Mapping):
            return handler(value)
        return cls.from_description(value)

    @classmethod
    def from_description(cls, value: str | Mapping[str, Any]) -> Any:
        """The recipe of this kind that ``describe`` or a job file gave."""
        options = {"method": value} if isinstance(value, str) else dict(value)
        if "method" not in options:
            raise InputError(f"the key 'method' is required. {suggest('', registry.names(cls.kind))}")
        return registry.find(cls.kind, str(options.pop("method")))(**options)

    def but(self, **options: Any) -> Self:
        """This recipe with some options replaced, and checked anew."""
        changed = type(self)(**dict(self) | options)
        changed.__pydantic_fields_set__ = self.model_fields_set | set(options)
        return changed

    def describe(self) -> dict[str, Any]:
        """The method's name and all its options, as JSON data that a job file would accept."""
        nested = {key: value.describe() for key, value in self if isinstance(value, Recipe)}
        return {"method": self.name, **self.model_dump(mode="json", exclude=set(nested)), **nested}
