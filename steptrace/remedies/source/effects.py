"""Does some code do anything but compute its result? Each answer is a reason, which is empty if it does not."""

import ast
from typing import Iterator, List, Sequence, Set, Tuple

from steptrace.remedies.inspection import Function, Kind
from steptrace.remedies.source import files
from steptrace.remedies.source.changes import Later, owner_of, stores
from steptrace.remedies.source.files import FUNCTIONS, Node, Project, around, dotted, last_name, place_of, walk

_STATEMENTS = (ast.Global, ast.Nonlocal, ast.Yield, ast.YieldFrom, ast.Await)
_CONTROL = (ast.If, ast.IfExp, ast.While, ast.For, ast.comprehension, ast.BoolOp, ast.Not, ast.Assert)
_CONVERTED = set("abs all any bool enumerate filter float int len map max min next range sorted".split())
_CONTAINERS = {Kind.CONTAINER, Kind.TENSORS, Kind.ARRAY, Kind.CAST_ARRAY}
_READ_A_CONTAINER = {"items", "keys", "values", "get", "index", "copy", "astype", "reshape"}
_ONLY_EAGER = set(
    "numpy summary executing_eagerly set_seed set_random_seed Variable py_function numpy_function fit predict evaluate "
    "predict_on_batch train_on_batch save save_weights load_weights get_weights set_weights get_value set_value".split()
)
_KEPT_IN_A_VARIABLE = {"learning_rate", "lr"}


class Code:
    """Some statements, and all the user's functions that ran within them."""

    def __init__(
        self, project: Project, own: Sequence[Node], ran: Sequence[Function], named: Sequence[Function]
    ) -> None:
        """`named` know what the names in all of it stood for."""
        self._named, self._is_whole = named, all(project.functions(function.place) for function in ran)
        self._roots = [*own, *(node for function in ran for node in project.functions(function.place))]
        bodies = (root.body if isinstance(root, ast.FunctionDef) else [root] for root in self._roots)
        self._nodes = list(walk(*(statement for body in bodies for statement in body)))

    def leave_out(self, statements: Sequence[Node]) -> None:
        gone = set(walk(*statements))
        self._nodes = [node for node in self._nodes if node not in gone]

    def kinds(self, node: Node) -> Set[Kind]:
        scopes = {_first_line(outer) for outer in around(node) if isinstance(outer, (*FUNCTIONS, ast.Module))}
        own = [seen for seen in self._named if seen.place.path == node.file.path and seen.place.line in scopes]
        innermost = max((seen for seen in own if dotted(node) in seen.kinds), key=lambda s: s.place.line, default=None)
        return set(innermost.kinds[dotted(node)]) if innermost else set()

    @property
    def needs_autograph(self) -> bool:
        """It has something that Python cannot do to a graph's tensor. That may never be given one."""
        called = {dotted(node.func) for node in self._nodes if isinstance(node, ast.Call)}
        return any(isinstance(node, _CONTROL) for node in self._nodes) or not called.isdisjoint(_CONVERTED)

    def why_not_traceable(self, later: Later, attributes: Sequence[str], given: Sequence[str] = ()) -> str:
        """A tf.function runs its Python once, and keeps the values that it read.

        Args:
            attributes: of the libraries' objects that it uses, which they may read.
            given: names that will be its arguments.
        """
        frozen = sorted(later.foreign_attributes.intersection(attributes) - _KEPT_IN_A_VARIABLE)
        for name in frozen:
            return f"the program sets .{name} later on, which a tf.function would not see"
        for name in sorted(later.modes):
            return f"the program calls {name} later on, which a tf.function would not see"
        if later.reflects:
            return "the program sets variables by their names, so a tf.function might keep an old value"
        # TensorFlow changes no array that it is given, and the user's functions in the step are judged below.
        own_calls = {call for call, kinds in self._calls() if kinds <= {Kind.TENSORFLOW, Kind.USERS}}
        # To call an item, as in `self.blocks[2](x)`, leaves its container as it was.
        own_calls |= {node for node in self._nodes if isinstance(getattr(node, "func", None), ast.Subscript)}
        models = {name for function in self._named for name in function.models}
        for node in self._nodes:
            is_free = isinstance(node, ast.Name) and node.id not in given and not self._is_own(node)
            if (is_free or isinstance(node, ast.Attribute)) and isinstance(node.ctx, ast.Load):
                name, kinds = last_name(node), self.kinds(node)
                is_rebound = later.rebinds(node) and not (name in _KEPT_IN_A_VARIABLE and kinds == {Kind.TENSORFLOW})
                is_altered = (
                    (kinds & _CONTAINERS and later.alters(name, own_calls))
                    or (Kind.FOREIGN in kinds and later.acts_on(name))
                    or (dotted(node) in models and later.rebuilds(name))
                )
                if is_rebound or is_altered:
                    return (
                        f"{place_of(node)} reads {name}, which may change, and a tf.function would keep its first value"
                    )
        allowed = {Kind.TENSORFLOW, Kind.TENSOR, Kind.USERS, Kind.PURE, Kind.IMMUTABLE}
        for call, kinds in self._calls():
            if not kinds or kinds - allowed or _ONLY_EAGER.intersection(dotted(call.func).split(".")):
                return f"{place_of(call)} calls {dotted(call.func)}, which a tf.function would run only once"
        return self._why_not_apart()

    def why_not_in_threads(self) -> str:
        for call, kinds in self._calls():
            root = next(node for node in walk(call.func) if isinstance(node, ast.Name))
            is_shared = kinds & {Kind.OBJECT, Kind.FOREIGN, *_CONTAINERS} and not self._is_new(root)
            if not kinds or is_shared or kinds & {Kind.RANDOM, Kind.UNRUN} or dotted(call.func) == "next":
                return f"{place_of(call)} calls {dotted(call.func)}, which threads would share"
        return self._why_not_apart()

    def _why_not_apart(self) -> str:
        for node in self._nodes:
            written = self._written_by(node)
            if isinstance(node, _STATEMENTS) or (written and not self._is_new(_root(written))):
                return f"{place_of(node)} changes Python's state"
        return "" if self._is_whole else "it runs code whose source cannot be read"

    def _written_by(self, node: Node) -> Node:
        """What it changes in place, or None."""
        if isinstance(node, ast.Call):
            return files.keyword(node, "out")
        if isinstance(node, ast.AugAssign) and self.kinds(node.target) & _CONTAINERS:
            is_a_parameter = last_name(node.target) in _parameters(files.scope_of(node))
            return node.target if is_a_parameter else None
        is_a_store = isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load)
        return node if is_a_store else None

    def _calls(self) -> Iterator[Tuple[Node, Set[Kind]]]:
        """Less those on a container that only read it, or that it made itself."""
        for call in self._nodes:
            if isinstance(call, ast.Call):
                kinds, root = self.kinds(call.func), _root(call.func)
                is_harmless = last_name(call.func) in _READ_A_CONTAINER or self._is_new(root)
                if dotted(call.func) and not (kinds and kinds <= _CONTAINERS and is_harmless):
                    yield call, kinds

    def _is_own(self, name: Node) -> bool:
        """A variable of one of the functions, or one that the statements set before they read it."""
        owner = owner_of(name.id, name)
        if any(outer in self._roots for outer in [owner, *around(owner)]):
            return True
        return is_set_before(name, [root for root in self._roots if not isinstance(root, FUNCTIONS)])

    def _is_new(self, name: Node) -> bool:
        """It was given an object that this code made, and so is no other name for one that lasts."""
        if not (isinstance(name, ast.Name) and self._is_own(name)):
            return False
        owner = owner_of(name.id, name)
        given = [files.statement_of(bound) for bound in stores(owner) if bound.id == name.id and bound in self._nodes]
        values: List[Node] = [
            getattr(statement, "value", None) or getattr(statement, "iter", None) for statement in given
        ]
        lasting = (ast.Name, ast.Attribute, ast.Subscript)
        parts = [part for value in values for part in (value.elts if isinstance(value, ast.Tuple) else [value])]
        return name.id not in _parameters(owner) and not any(isinstance(part, lasting) for part in parts)


def is_set_before(name: Node, statements: List[Node]) -> bool:
    """Whatever branches those statements take up to that name."""
    if not any(outer in statements for outer in around(name)):
        return False
    for bound in stores(*statements):
        setter = next(outer for outer in around(bound) if isinstance(outer, ast.stmt))
        is_header = isinstance(setter, (ast.With, ast.For)) and setter in around(name)
        if bound.id == name.id and bound.lineno <= name.lineno and (is_header or setter not in around(name)):
            guards = [outer for outer in around(setter) if not isinstance(outer, ast.With)]
            if not isinstance(setter, ast.AugAssign) and all(outer in around(name) for outer in guards):
                return True
    return False


def _parameters(scope: Node) -> List[str]:
    return [node.arg for node in walk(scope.args) if isinstance(node, ast.arg)] if hasattr(scope, "args") else []


def _root(node: Node) -> Node:
    return _root(node.value) if isinstance(node, (ast.Attribute, ast.Subscript)) else node


def _first_line(scope: Node) -> int:
    return 0 if isinstance(scope, ast.Module) else files.first_line(scope)
