"""Finds methods by kind and name, among installed plugins and those registered by hand."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from importlib import metadata
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar

import pluggy

from sideband.core import hooks
from sideband.core.errors import InputError, PluginError, suggest

if TYPE_CHECKING:
    from sideband.core.recipe import Recipe

Plugin = TypeVar("Plugin")


@dataclass(frozen=True)
class Method:
    """A recipe class, and the plugin that announced it."""

    recipe: type[Recipe]
    provider: str


class Registry:
    """The methods of each plugin, and the reason for each plugin that failed to load."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("sideband")
        self._manager.add_hookspecs(hooks)
        self._provided: dict[str, list[Method]] = {}
        self.broken: dict[str, str] = {}

    def discover(self) -> None:
        """Load the ``sideband`` entry points one by one, so that a broken one disables no other."""
        for entry in metadata.entry_points(group="sideband"):
            provider = f"{entry.value} ({entry.dist.name} {entry.dist.version})" if entry.dist else entry.value
            try:
                self.add(entry.load(), provider)
            except (Exception, SystemExit) as error:
                self.broken[provider] = f"{type(error).__name__}: {error}"

    def add(self, plugin: object, provider: str) -> None:
        """Call the plugin's hooks and keep its methods, in place of any that this provider gave before."""
        try:
            self._manager.register(plugin, provider)
            for caller in self._manager.get_hookcallers(plugin) or []:
                if not caller.has_spec():
                    hint = suggest(caller.name, hooks.HOOKS.values())
                    raise PluginError(f"{provider} implements an unknown hook {caller.name!r}. {hint}")
            methods = [
                Method(_checked(recipe, kind, provider), provider)
                for kind, hook in hooks.HOOKS.items()
                for recipes in getattr(self._manager.hook, hook)()
                for recipe in recipes
            ]
        finally:
            self._manager.unregister(name=provider)
        if not methods:
            raise PluginError(f"{provider} announces no method. Is each hook marked with @sideband.hookimpl?")
        self._provided[provider] = methods

    @property
    def methods(self) -> list[Method]:
        """Every method, by kind and then by name."""
        found = (method for methods in self._provided.values() for method in methods)
        return sorted(found, key=lambda m: (list(hooks.HOOKS).index(m.recipe.kind), m.recipe.name))


def _checked(recipe: Any, kind: str, provider: str) -> type[Recipe]:
    if not isinstance(recipe, type) or getattr(recipe, "kind", None) != kind:
        raise PluginError(f"{provider} announces {recipe!r}, which is no subclass of sideband.{kind.title()}")
    if not getattr(recipe, "name", ""):
        raise PluginError(f"{provider} announces {recipe.__name__}, which sets no 'name'")
    if lacking := sorted(getattr(recipe, "__abstractmethods__", ())):
        raise PluginError(f"{provider} announces {recipe.__name__}, which lacks {' and '.join(lacking)}")
    return recipe


@cache
def installed() -> Registry:
    """The registry of this process."""
    registry = Registry()
    registry.discover()
    return registry


def register(plugin: Plugin) -> Plugin:
    """Add a recipe class, or a module or object with hooks, without installing it. Works as a decorator.

    Running the same notebook cell again replaces what it registered before.
    """
    named: Any = plugin if hasattr(plugin, "__name__") else type(plugin)
    provider = ".".join(filter(None, [getattr(named, "__module__", ""), named.__name__]))
    if isinstance(plugin, type) and (hook := hooks.HOOKS.get(getattr(plugin, "kind", ""))):
        installed().add(SimpleNamespace(**{hook: hooks.hookimpl(lambda: [plugin])}), provider)
    else:
        installed().add(plugin() if isinstance(plugin, type) else plugin, provider)
    return plugin


def names(kind: str) -> list[str]:
    """The registered names of one kind."""
    return [method.recipe.name for method in installed().methods if method.recipe.kind == kind]


def find(kind: str, name: str) -> type[Any]:
    """The one recipe class of this kind and name."""
    registry = installed()
    found = {m.recipe: m.provider for m in registry.methods if (m.recipe.kind, m.recipe.name) == (kind, name)}
    if len(found) > 1:
        providers = " and by ".join(found.values())
        raise PluginError(f"the {kind} {name!r} is provided by {providers}. Remove or rename one of them.")
    if not found:
        broken = "".join(f" The plugin {p} failed to load: {why}." for p, why in registry.broken.items())
        raise InputError(f"no installed plugin provides the {kind} {name!r}. {suggest(name, names(kind))}{broken}")
    return next(iter(found))
