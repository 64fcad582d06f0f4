"""The user's functions, classes and modules, and which of them a name stands for."""

import ast
import functools
import os
from collections import defaultdict

from .files import SourceFile
from .model import Place
from .syntax import Function, dotted, statements_in

_MAX_HOPS = 8
_USUAL_IMPORTS = {
    "dist": "torch.distributed",
    "dcp": "torch.distributed.checkpoint",
    "FSDP": "torch.distributed.fsdp.FullyShardedDataParallel",
}


class Scope:
    """A module, a class or a function."""

    def __init__(self, file: SourceFile, node: ast.Module | ast.ClassDef | Function, parent: "Scope | None") -> None:
        self.file, self.node, self.parent = file, node, parent
        self.name = "<module>" if isinstance(node, ast.Module) else node.name
        self.children: list[Scope] = []
        self.definitions: dict[str, Scope] = {}
        self.imports: dict[str, str] = {}
        self.starred: list[str] = []
        self.values: dict[str, list[ast.expr]] = {}
        """What is assigned to each name, in order. A class also holds its methods' `self.name`."""
        self.parameters: list[str] = []
        if isinstance(node, Function):
            self.parameters = [each.arg for each in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)]
        self.owner: Scope | None = parent and (parent if parent.is_class else parent.owner)
        for statement in statements_in(node.body):
            self._bind(statement)

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, ast.ClassDef)

    def _bind(self, statement: ast.stmt) -> None:
        if isinstance(statement, ast.Assign):
            for target in statement.targets:
                self._assign(target, statement.value)
        elif isinstance(statement, ast.AnnAssign | ast.AugAssign) and statement.value:
            self._assign(statement.target, statement.value)
        elif isinstance(statement, Function | ast.ClassDef):
            self.children.append(child := Scope(self.file, statement, self))
            self.definitions[child.name] = child
        elif isinstance(statement, ast.Import):
            for alias in statement.names:
                top = alias.name.partition(".")[0]
                self.imports[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(statement, ast.ImportFrom):
            module = "." * statement.level + (f"{statement.module}." if statement.module else "")
            for alias in statement.names:
                self.imports[alias.asname or alias.name] = module + alias.name
            self.starred += [module] * (statement.names[0].name == "*")

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple):
            pairs = isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts)
            for index, each in enumerate(target.elts):
                item = ast.copy_location(ast.Subscript(value, ast.Constant(index), ast.Load()), value)
                self._assign(each, value.elts[index] if pairs and isinstance(value, ast.Tuple) else item)
        elif name := dotted(target):
            holder = self.owner if self.owner and name.startswith("self.") else self
            holder.values.setdefault(name, []).append(value)

    def holder_of(self, name: str) -> "Scope | None":
        """The scope that binds the name, as seen from this one."""
        if name.startswith("self.") and self.owner:
            return self.owner
        scope: Scope | None = self
        while scope:
            binds = (scope.values, scope.definitions, scope.imports, scope.parameters)
            if (scope is self or not scope.is_class) and any(name in names for names in binds):
                return scope
            scope = scope.parent
        return None

    def values_of(self, name: str) -> list[ast.expr]:
        holder = self.holder_of(name)
        return holder.values.get(name, []) if holder else []

    def qualified(self, node: ast.expr) -> str:
        """A dotted name with its import spelt out."""
        first, dot, rest = dotted(node).partition(".")
        holder = self.holder_of(first)
        return (holder.imports if holder else _USUAL_IMPORTS).get(first, first) + dot + rest

    def place(self, node: ast.stmt | ast.expr | ast.ExceptHandler) -> Place:
        return Place(self.file.name, node.lineno, node.col_offset + 1, self.name)

    def walk(self) -> list["Scope"]:
        return [self, *(scope for child in self.children for scope in child.walk())]


class Index:
    def __init__(self, files: list[SourceFile]) -> None:
        self.files = files
        self._modules: dict[SourceFile, Scope] = {}
        self._by_stem: dict[str, list[tuple[str, SourceFile]]] = defaultdict(list)
        for file in files:
            if not file.pasted:
                path = os.path.abspath(file.name).removesuffix(".py").removesuffix(os.sep + "__init__")
                self._by_stem[os.path.basename(path)].append((path, file))
        self._imported = functools.cache(self._find_imported)

    def module(self, file: SourceFile, keep: bool = True) -> Scope:
        """The trees of a large library take gigabytes, so only those that others refer to are kept."""
        if file in self._modules:
            return self._modules[file]
        try:
            module = Scope(file, file.tree(), None)
        except RecursionError:
            module = Scope(file, ast.Module([], []), None)
        if keep:
            self._modules[file] = module
        return module

    def is_kept(self, module: Scope) -> bool:
        return self._modules.get(module.file) is module

    def callee(self, function: ast.expr, scope: Scope) -> Scope | None:
        """The user's function that runs when this expression is called."""
        found = self.resolve(function, scope)
        if found and found.is_class:
            is_instance = bool(scope.values_of(dotted(function))) or dotted(function) == "self"
            names = ("forward", "__call__") if is_instance else ("__init__",)
            return next(filter(None, (self._member(found, name, 0) for name in names)), None)
        return found if found and isinstance(found.node, Function) else None

    def resolve(self, node: ast.expr, scope: Scope, hops: int = 0) -> Scope | None:
        """An instance stands for its class."""
        name = dotted(node)
        if not name or hops > _MAX_HOPS:
            return None
        if name == "self":
            return scope.owner or (self.module(scope.file) if scope.file.pasted else None)
        holder = scope.holder_of(name)
        if holder and name in holder.definitions:
            return holder.definitions[name]
        if holder and name in holder.values and name not in holder.parameters:
            made = (value.func for value in holder.values[name] if isinstance(value, ast.Call))
            classes = (self.resolve(function, holder, hops + 3) for function in made)
            return next((each for each in classes if each and each.is_class), None)
        first = name.partition(".")[0]
        if (importer := scope.holder_of(first)) and first in importer.imports:
            return self._imported(scope.qualified(node), os.path.dirname(scope.file.name), hops + 1)
        if isinstance(node, ast.Attribute):
            outer = self.resolve(node.value, scope, hops + 1)
            return outer and self._member(outer, node.attr, hops + 1)
        while scope.parent:
            scope = scope.parent
        return None if holder else self._member(scope, name, hops + 1)

    def exporter(self, name: str, importer: Scope) -> tuple[Scope, str] | None:
        """The user's module that an imported variable comes from, and its name there."""
        module, _, original = importer.imports[name].rpartition(".")
        found = self._imported(module, os.path.dirname(importer.file.name), 0) if module.strip(".") else None
        return (found, original) if found else None

    def _member(self, scope: Scope, name: str, hops: int) -> Scope | None:
        if name in scope.definitions or hops > _MAX_HOPS:
            return scope.definitions.get(name)
        if isinstance(scope.node, ast.ClassDef) and scope.parent:
            bases = (self.resolve(base, scope.parent, hops + 1) for base in scope.node.bases)
            return next(filter(None, (self._member(base, name, hops + 1) for base in bases if base)), None)
        origins = [scope.imports[name]] if name in scope.imports else [module + name for module in scope.starred]
        folder = os.path.dirname(scope.file.name)
        return next(filter(None, (self._imported(origin, folder, hops + 1) for origin in origins[:8])), None)

    def _find_imported(self, name: str, folder: str, hops: int) -> Scope | None:
        level = len(name) - len(name.lstrip("."))
        parts, folder = name[level:].split("."), os.path.abspath(folder)
        for count in range(len(parts), -1 if level else 0, -1):
            if file := self._file(parts[:count], level, folder):
                found: Scope | None = self.module(file)
                for part in parts[count:]:
                    found = found and self._member(found, part, hops)
                return found
        return None

    def _file(self, parts: list[str], level: int, folder: str) -> SourceFile | None:
        beside = os.path.normpath(os.path.join(folder, *[os.pardir] * (level - 1), *parts))
        candidates = self._by_stem.get(os.path.basename(beside), [])
        tail = os.sep + os.sep.join(parts)
        # Inside a package, `import logging` does not mean the package's own logging.py.
        fitting = [
            (len(set(path.split(os.sep)) & set(beside.split(os.sep))) + (path == beside), file)
            for path, file in candidates
            if (path == beside and (level or not _is_package(folder)))
            or (not level and path.endswith(tail) and not _is_package(path.removesuffix(tail)))
        ]
        return max(fitting, key=lambda each: each[0])[1] if fitting else None


def _is_package(folder: str) -> bool:
    marker = os.path.join(folder, "__init__.py")
    return os.path.isfile(marker) and os.path.getsize(marker) > 0
