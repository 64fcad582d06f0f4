"""Writing to variables, attributes and items."""

import ast

from ..library.collectives import SWITCHES
from ..syntax import dotted
from . import objects
from .branches import Outcome, branch
from .state import Run
from .values import (
    AGREED,
    UNKNOWN,
    Instance,
    Value,
    agreed,
    derived,
    doubted,
    element_of,
    holding,
    item_of,
    joined,
    strongest,
)


def assign(run: Run, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Tuple | ast.List):
        for index, each in enumerate(target.elts):
            known = value.parts.get(index) if value.parts and len(value.parts) == len(target.elts) else None
            assign(run, each, known or element_of(value))
    elif isinstance(target, ast.Starred):
        assign(run, target.value, item_of(value))
    elif isinstance(target, ast.Subscript):
        _set_item(run, target, value)
    elif isinstance(target, ast.Name | ast.Attribute):
        name = target.id if isinstance(target, ast.Name) else target.attr
        value = objects.guessed(run, name, value, target)
        if value.content or value.size:
            value = value.through(run.step(target, f"goes into `{dotted(target) or name}`"))
        _set_name(run, target, value) if isinstance(target, ast.Name) else _set_attribute(run, target, value)


def _set_name(run: Run, target: ast.Name, value: Value) -> None:
    frame = run.frame
    frame.rebound.add(target.id)
    run.store(frame.shared.get(target.id, frame.scope.variables), target.id, value)


def _set_attribute(run: Run, target: ast.Attribute, value: Value) -> None:
    owner = run.evaluate(target.value)
    if isinstance(owner.ref, Instance):
        if default := owner.ref.of.members.get(target.attr):
            owner.ref.fields.setdefault(target.attr, default)  # what a rank that does not come here keeps
        run.store(owner.ref.fields, target.attr, value)
    elif target.attr in SWITCHES and (owner.kind.endswith("trainer") or dotted(target.value) == "control"):
        _switch(run, target, value)
    elif owner.kind not in ("user_module", "dict"):
        replace(run, target.value, owner._replace(parts=(owner.parts or {}) | {target.attr: value}))


def _switch(run: Run, target: ast.Attribute, value: Value) -> None:
    """Setting it stands for the collectives that the trainer then makes or passes over."""

    def switch() -> Outcome:
        name = f"the switch {dotted(target) or target.attr}"
        run.communicate(run.reach(f"SET {target.attr}", name, target)._replace(role="switch"))
        return Outcome()

    branch(run, value, target, switch, Outcome)


def _set_item(run: Run, target: ast.Subscript, value: Value) -> None:
    owner, key = run.evaluate(target.value), run.evaluate(target.slice)
    if owner.parts is not None and owner.kind in ("dict", "list") and key.constant is not UNKNOWN:
        is_new = key.constant not in owner.parts
        size = strongest((owner.size, run.repetition if is_new and isinstance(key.constant, str) else None))
        replace(run, target.value, holding(owner.parts | {key.constant: value}, owner.kind)._replace(size=size))
    elif AGREED in value.traits and not value.content:
        # Item after item is being replaced by its reduction.
        replace(run, target.value, owner._replace(content=doubted(owner.content), parts=None, element=None))
    else:
        replace(run, target.value, with_key(run, with_item(owner, value), key, target))


def with_item(container: Value, item: Value) -> Value:
    known = container.element or (element_of(container) if container.parts and container.kind == "list" else None)
    element = joined(known, item) if known else item if container.kind in ("list", "dict") else None
    content = strongest((container.content, item.variance))
    traits = derived(container, item).traits
    return container._replace(content=content, constant=UNKNOWN, ranks=None, traits=traits, parts=None, element=element)


def with_key(run: Run, container: Value, key: Value, node: ast.expr) -> Value:
    """A dictionary that is filled by a rank's own data has that rank's own keys."""
    if container.kind != "dict" or not key.content:
        return container
    variance = key.content.through(run.step(node, "each rank makes its own keys"))
    return container._replace(size=strongest((container.size, variance)))


def replace(run: Run, node: ast.expr, value: Value) -> None:
    """The object that this expression stands for has changed in place."""
    if isinstance(node, ast.Name):
        _replace_variable(run, node.id, value)
    elif isinstance(node, ast.Attribute):
        _set_attribute(run, node, value)
    elif isinstance(node, ast.Subscript):
        _set_item(run, node, value)


def _replace_variable(run: Run, name: str, value: Value) -> None:
    frame, scope = run.frame, run.frame.scope
    while name not in scope.variables and scope.outer:
        scope = scope.outer
    if name not in frame.rebound:
        frame.changed.add(name)
    run.store(scope.variables, name, value)


def agree(run: Run, node: ast.expr) -> None:
    """A collective has overwritten it with what all ranks share."""
    if isinstance(node, ast.List | ast.Tuple):
        for each in node.elts:
            agree(run, each)
    elif isinstance(node, ast.Call):
        if isinstance(node.func, ast.Attribute) and node.func.attr in ("view", "values", "items", "detach"):
            agree(run, node.func.value)
    elif isinstance(node, ast.Attribute) and node.attr == "data":
        agree(run, node.value)
    elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        replace(run, node, agreed(run.evaluate(node)))
