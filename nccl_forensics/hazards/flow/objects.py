"""Looking up names and attributes, in modules, classes and objects."""

import ast
import functools

from ..files import SourceFile
from ..library import names, objects
from ..library.collectives import PROPERTIES
from ..library.variation import ALIKE_EVERYWHERE, SIZES
from ..model import Reach
from ..syntax import Function, last_name, span, statements_in
from . import ranks
from .arguments import Arguments
from .state import Frame, Node, Run
from .values import (
    NOTHING,
    UNKNOWN,
    Class,
    Definition,
    Instance,
    Scope,
    Table,
    Value,
    doubted,
    item_of,
    joined,
    strongest,
)

IMPORTED = "imported"
"""The kind of a name that has yet to be looked for among the user's files."""
_STEPS_ASIDE = 2000
_STEPS_OF_A_SETTER = 300
_MAX_DEPTH = 24
_MAX_SETTERS = 4


def look_up(run: Run, name: str, node: Node) -> Value:
    scope: Scope | None = run.frame.scope
    while scope:
        if (value := _in_scope(run, scope, name)) is not None:
            return value
        scope = scope.outer
    return guessed(run, name, Value(ref=names.IMPORTS.get(name, name)), node)


def _in_scope(run: Run, scope: Scope, name: str, depth: int = 0) -> Value | None:
    if name in scope.variables:
        return resolved(run, scope.variables[name], scope.file, depth)
    for module in scope.starred if depth < 3 else ():
        found = run.imports.find(module, scope.file)
        if found and not found[1] and (value := _in_scope(run, module_of(run, found[0]), name, depth + 1)):
            return value
    return None


def resolved(run: Run, value: Value, importer: SourceFile, depth: int = 0) -> Value:
    """Imports are followed only when a name is used, so that only what the program reaches is parsed."""
    if value.kind != IMPORTED or not isinstance(value.ref, str):
        return value
    found = run.imports.find(value.ref, importer) if depth < 8 and len(run.frames) < _MAX_DEPTH else None
    if found is None:
        return Value(ref=value.ref)
    file, rest = found
    if not rest:
        return Value(ref=Scope(file), kind="user_module")
    return _in_scope(run, module_of(run, file), rest[0], depth + 1) or NOTHING if len(rest) == 1 else NOTHING


def module_of(run: Run, file: SourceFile) -> Scope:
    if file not in run.modules:
        run.modules[file] = scope = Scope(file, variables={"__name__": Value(constant="imported")})
        with run.aside(_STEPS_ASIDE), run.inside(Frame(scope)):
            run.execute(file.tree().body)
        forget_changing_globals(scope)
    return run.modules[file]


def forget_changing_globals(scope: Scope) -> None:
    """A constant that some function sets anew is only a default."""
    for name in scope.file.global_names & scope.variables.keys():
        scope.variables[name] = scope.variables[name]._replace(constant=UNKNOWN)


def guessed(run: Run, name: str, value: Value, node: Node) -> Value:
    """What a name suggests, if nothing else is known of its value."""
    if not value.is_opaque or (value.content and value.content.sure and value.content.source != "rank"):
        return value
    if (known := ranks.by_name(name, run.file.name, node.lineno)) and not (name == "rank" and _is_about_lora(run.file)):
        return known
    kind, mention = names.OBJECTS.get(name.lower().rpartition("_")[2], ("", None))
    if mention and (run.file.pasted or run.file.mentions(mention)) and (kind != "lightning_module" or "pl_" in name):
        return Value(kind=kind)
    return value


def _is_about_lora(file: SourceFile) -> bool:
    return file.mentions(names.LOW_RANK) and not file.mentions(names.HAS_RANKS)


def attribute(run: Run, owner: Value, name: str, node: ast.expr) -> Value:
    if (own := member(run, owner, name, node)) is not None:
        return run.call(own, Arguments(), node) if _is_property(own) else own
    if entry := PROPERTIES.get(owner.kind, {}).get(name):
        run.communicate(Reach(entry.op, f"the property {ast.unparse(node)}", (run.place(node),), span(node), True))
    if name in objects.MAIN_PROCESS_SETTINGS.get(owner.kind, ()):
        return ranks.main_process(run.origin("rank", node, f"`{name}` is true on the main process alone"))
    if owner.kind in objects.FRAMEWORK_KINDS and name in objects.MEMBERS:
        return Value(kind=objects.MEMBERS[name], traits=owner.traits)
    if isinstance(owner.ref, str) and owner.ref.partition(".")[0] in objects.MAKERS:
        return Value(ref=f"{owner.ref}.{name}")  # `torch.distributed` is a package, and `args.distributed` a flag
    return guessed(run, name, _of_an_unknown(owner, name), node)


def _of_an_unknown(owner: Value, name: str) -> Value:
    if name in SIZES:
        return size_of(owner)
    if name in ALIKE_EVERYWHERE:
        return NOTHING
    if isinstance(owner.ref, str):
        return Value(ref=f"{owner.ref}.{name}")
    return item_of(owner)._replace(size=owner.size if name in ("data", "dataset", "sampler") else None)


def size_of(value: Value) -> Value:
    """A batch of one rank's data is usually as large as another's."""
    is_a_tensor = value.is_opaque and value.element is None
    return Value(strongest((value.size, doubted(value.content) if is_a_tensor else None)), traits=value.traits)


def member(run: Run, owner: Value, name: str, node: Node) -> Value | None:
    """What the user's own code gave it under that name."""
    if owner.kind == "user_module":
        return _of_a_module(run, owner, name)
    if owner.parts and name in owner.parts and owner.kind != "dict":
        return owner.parts[name]
    if isinstance(owner.ref, Instance):
        return _of_an_instance(run, owner, owner.ref, name, node)
    found = _of_a_class(run, owner.ref, name) if isinstance(owner.ref, Class) else None
    return found and _bound(found, owner, is_a_class=True)


def _of_a_module(run: Run, owner: Value, name: str) -> Value | None:
    assert isinstance(owner.ref, Scope)
    file = owner.ref.file
    if file.name.endswith("__init__.py") and (found := run.imports.find(f".{name}", file)) and not found[1]:
        submodule = Value(ref=Scope(found[0]), kind="user_module")
        return _in_scope(run, module_of(run, file), name) or submodule
    return _in_scope(run, module_of(run, file), name)


def _of_an_instance(run: Run, owner: Value, instance: Instance, name: str, node: Node) -> Value | None:
    if name not in instance.fields and name not in instance.sought:
        _set_up(run, owner, instance, name, node)
    if name in instance.fields:
        return instance.fields[name]
    found = _of_a_class(run, instance.of, name)
    return found and _bound(found._replace(constant=UNKNOWN) if instance.is_assumed else found, owner)


def _set_up(run: Run, owner: Value, instance: Instance, name: str, node: Node) -> None:
    """A framework or an unseen caller has run the methods that set this field, such as `setup`."""
    instance.sought.add(name)
    on_stack = {frame.definition.node for frame in run.frames if frame.definition}
    setters = [
        each for each in _methods(run, instance.of) if name in _fields_set(each.node) and each.node not in on_stack
    ]
    done = (_fields_after(run, owner, instance, setter) for setter in setters[:_MAX_SETTERS])
    values = [fields[name] for fields in done if name in fields]
    if values:
        field = functools.reduce(joined, values)
        # When it is read, the method that makes it the same on all ranks may have run.
        is_unsure = len({bool(value.variance) for value in values[1:]}) > 1
        content = doubted(field.content) if is_unsure else field.content
        instance.fields[name] = field._replace(
            constant=field.constant if name in names.WORLD_SIZES else UNKNOWN, content=content
        )


def _fields_after(run: Run, owner: Value, instance: Instance, setter: Definition) -> Table:
    if setter.node not in instance.set_by and len(run.frames) < _MAX_DEPTH:
        instance.set_by[setter.node] = {}
        with run.aside(_STEPS_OF_A_SETTER), run.inside(Frame(setter.scope)):
            run.call(Value(ref=setter._replace(bound=owner)), Arguments(is_open=True), setter.node)
            writes = run.undo(0).items()
        instance.set_by[setter.node] = {name: value for (_, name), (table, value) in writes if table is instance.fields}
    return instance.set_by.get(setter.node, {})


@functools.lru_cache(4096)
def _fields_set(function: Function | ast.Lambda) -> set[str]:
    statements = statements_in(function.body) if isinstance(function, Function) else ()
    assignments = (each for each in statements if isinstance(each, ast.Assign | ast.AnnAssign | ast.AugAssign))
    targets = (
        target for each in assignments for target in (each.targets if isinstance(each, ast.Assign) else [each.target])
    )
    stored = (part for target in targets for part in getattr(target, "elts", [target]))
    return {part.attr for part in stored if isinstance(part, ast.Attribute) and last_name(part.value) == "self"}


def _methods(run: Run, of: Class) -> list[Definition]:
    members = (value.ref for each in lineage(run, of) for value in each.members.values())
    return [each for each in members if isinstance(each, Definition)]


def lineage(run: Run, of: Class) -> list[Class]:
    """It and its bases in the user's code, nearest first."""
    found = [of]
    for each in found:
        found += [base.ref for base in bases_of(run, each) if isinstance(base.ref, Class) and base.ref not in found]
    return found


def bases_of(run: Run, of: Class) -> list[Value]:
    if of.bases is None:
        of.bases = []
        with run.aside(_STEPS_ASIDE), run.inside(Frame(of.scope)):
            of.bases = [run.evaluate(base) for base in of.node.bases]
    return of.bases


def _of_a_class(run: Run, of: Class, name: str, skip: int = 0) -> Value | None:
    return next((each.members[name] for each in lineage(run, of)[skip:] if name in each.members), None)


def inherited(run: Run, name: str) -> tuple[Value, Value | None]:
    """For `super().name`: the object, and the method if it is the user's."""
    definition = run.frame.definition
    if definition is None or definition.owner is None or definition.bound is None:
        return NOTHING, None
    found = _of_a_class(run, definition.owner, name, skip=1)
    return definition.bound, found and _bound(found, definition.bound)


def _bound(found: Value, owner: Value, is_a_class: bool = False) -> Value:
    if not isinstance(found.ref, Definition):
        return found
    decorators = decorator_names(found.ref)
    if "classmethod" in decorators and isinstance(owner.ref, Instance):
        owner = Value(ref=owner.ref.of)
    is_plain = "staticmethod" in decorators or (is_a_class and "classmethod" not in decorators)
    return found if is_plain else Value(ref=found.ref._replace(bound=owner))


def decorator_names(definition: Definition) -> list[str]:
    return [last_name(each) for each in getattr(definition.node, "decorator_list", ())]


def _is_property(value: Value) -> bool:
    if not isinstance(value.ref, Definition) or value.ref.bound is None:
        return False
    return any(name.endswith("property") for name in decorator_names(value.ref))


def new_instance(run: Run, of: Class, is_assumed: bool = False) -> Value:
    """Its kind is that of its base in a library."""
    bases = (base.ref for each in lineage(run, of) for base in bases_of(run, each))
    makers = (maker_of(base) for base in bases if isinstance(base, str))
    fields: Table = {}
    return Value(ref=Instance(of, fields, is_assumed), kind=next((each.kind for each in makers if each), ""))


def maker_of(name: str) -> objects.Maker | None:
    last = name.rpartition(".")[2]
    if maker := objects.MAKERS.get(name.partition(".")[0], {}).get(last):
        return maker
    packages = (maker for package, maker in objects.MAKER_PACKAGES.items() if name.startswith(package + "."))
    return next(packages, None) if last[:1].isupper() and last != "Parameter" else None
