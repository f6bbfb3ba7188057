"""``sideband inspect`` and ``sideband plugins``."""

import inspect
import zipfile

from sideband.core import registry
from sideband.core.errors import require
from sideband.core.result import as_text
from sideband.core.sections import Table


def describe_plugins() -> str:
    installed = registry.installed()
    kinds: dict[str, list[tuple[str, ...]]] = {}
    for method in installed.methods:
        summary = inspect.cleandoc(method.recipe.__doc__ or "").partition("\n")[0]
        kinds.setdefault(method.recipe.kind, []).append((method.recipe.name, summary, method.provider))
    tables = [Table(f"{kind.title()}s", ("", "", ""), rows) for kind, rows in kinds.items()]
    if installed.broken:
        tables.append(Table("Broken plugins", ("", ""), list(installed.broken.items())))
    names = [(method.recipe.kind, method.recipe.name) for method in installed.methods]
    if clashes := sorted({name for name in names if names.count(name) > 1}):
        tables.append(Table("Provided twice, and so not usable", ("", ""), clashes))
    return "\n\n".join(map(as_text, tables))


def describe_method(name: str) -> str:
    methods = registry.installed().methods
    require(name, (method.recipe.name for method in methods), "method")
    texts = []
    for method in (method for method in methods if method.recipe.name == name):
        rows = [
            (
                key,
                "required" if field.is_required() else _shown(field.get_default(call_default_factory=True)),
                field.description or "",
            )
            for key, field in method.recipe.model_fields.items()
        ]
        texts.append(f"{name}: a {method.recipe.kind} from {method.provider}")
        texts += [
            inspect.cleandoc(method.recipe.__doc__ or ""),
            as_text(Table("Options", ("Name", "Default", "Meaning"), rows)),
        ]
    return "\n\n".join(texts)


def _shown(default: object) -> str:
    return "–" if default is None or default == () else str(getattr(default, "name", default))


def describe_file(text: str) -> str:
    from sideband.events.paths import expand
    from sideband.events.rootfile import TreeSource, tree_names

    tables = []
    for path, named in expand(text):
        if path.endswith((".sb", ".xml")) or zipfile.is_zipfile(path):
            tables += _model(path)
            continue
        trees = [named] if named else tree_names(path)
        for tree in (TreeSource.open(path, name) for name in trees):
            rows = [(name, tree.type_name(name)) for name in tree.names.columns]
            tables.append(Table(f"{tree.label}: {len(tree):,} entries, {len(rows):,} branches", ("", ""), rows))
        tables += [] if trees else [Table(f"{path} has no trees", ("",), [])]
    return "\n\n".join(map(as_text, tables))


def _model(path: str) -> list[Table]:
    from sideband.loading import load

    model = load(path)
    definitions = [
        (name, text if isinstance(text, str) else f"the correction {text.name}")
        for name, text in model.vocabulary.definitions.items()
    ]
    folds = f" with {model.routing.folds} fold(s)" if model.kind == "classifier" else ""
    title = f"{path}: the {model.kind} {model.recipe.name}{folds}, on these inputs"
    inputs = Table(title, ("",), [(text,) for text in model.wanted.expressions])
    return [inputs, *[Table("Definitions", ("", ""), definitions)] * bool(definitions)]
