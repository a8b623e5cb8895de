"""Which values could still change once a loop has begun? It goes by names, and so errs toward too many."""

import ast
import collections
from typing import Dict, Iterable, Iterator, List, Set, Tuple

from steptrace.remedies.inspection import Place
from steptrace.remedies.source import files
from steptrace.remedies.source.files import FUNCTIONS, Node, Project, around, dotted, last_name, scope_of, walk

_CONSTRUCTORS = ("__init__", "build")
_REFLECTION = {"setattr", "exec", "globals", "__dict__"}
# These change what Keras's Python reads in each call of a layer or a loss.
_MODES = {"set_learning_phase", "learning_phase_scope", "set_epsilon", "set_floatx", "set_image_data_format"}
_REBUILDS = ("compile", "add", "pop")  # Of a Keras model.
# These leave their arguments and their objects as they were.
_READERS = set(
    "len print range enumerate zip int float str list tuple sum min max sorted format isinstance run eval fit predict "
    "evaluate train_on_batch test_on_batch predict_on_batch gradient apply_gradients astype reshape mean std copy "
    "flatten transpose dot argmax tolist toarray todense items keys values get assign assign_add".split()
)
_COMPUTE_IN_NUMPY = set(
    "array asarray eye identity arange linspace stack hstack vstack concatenate tile repeat reshape transpose mean std "
    "sum min max dot matmul exp log sqrt sin cos abs power clip where outer float32 float64 int32 int64 argmax argsort "
    "sort unique cumsum expand_dims squeeze pad meshgrid ones zeros full inv pinv norm".split()
)
ARRAY_METHODS = set("astype reshape mean std sum transpose dot toarray todense tolist max min".split())
_BUILTINS = set("len range zip enumerate int float list tuple min max sum abs sorted".split())
_REACH_OUT = (ast.Global, ast.Nonlocal, ast.Yield, ast.YieldFrom, ast.With, ast.Import, ast.ImportFrom)
_WRITERS_OF_NUMPY = {"shuffle", "copyto", "put", "putmask", "place", "fill_diagonal", "at", "put_along_axis"}


class Later:
    """All the code that may run from the first trip of a loop on.

    Args:
        stack: a moment within the loop, the outermost frame first.
        has_callers: False if only the loop's own frame is known.
    """

    def __init__(self, project: Project, stack: List[Place], has_callers: bool = True) -> None:
        anchors = [_anchor(statement) for statement in map(project.statement, stack) if statement]
        self._starts = {scope_of(anchor): files.first_line(anchor) for anchor in anchors}
        depth = next((at for at, anchor in enumerate(anchors) if isinstance(anchor, files.LOOPS)), len(anchors))
        self._once = {scope_of(anchor) for anchor in anchors[: depth + 1] if project.ways_to(anchor) == 1}
        self._project = project
        # The script itself goes on beside any other thread.
        self._is_the_scripts = not has_callers or any(isinstance(scope, ast.Module) for scope in self._starts)
        self._early: Dict[Node, bool] = {}
        self._rebound: Set[Tuple[Node, str]] = set()
        self.attributes: Set[str] = set()  # That are assigned to.
        self._touchers: Dict[str, Set[Node]] = collections.defaultdict(set)
        self._actors: Dict[str, Set[Node]] = collections.defaultdict(set)  # Not those that only pass it on.
        located = [node for node in project.nodes if hasattr(node, "lineno")]
        for node in located:
            name = _bound_by(node)
            if name and not (self._is_early(node) or self._is_early_in_its_scope(node, name)):
                self._rebound.add((owner_of(name, node), name))
        later = [node for node in located if not self._is_early(node)]
        self.reflects = any(last_name(node) in _REFLECTION for node in later)
        self.modes = _MODES.intersection(map(last_name, later))
        self.attributes.update(node.attr for node in later if _is_a_late_store(node))
        self.foreign_attributes = {
            node.attr for node in later if _is_a_late_store(node) and not _is_a_plain_objects(node)
        }
        for node in later:
            for name in _touched_by(node):
                self._touchers[name].add(node)
                if not isinstance(node, ast.Call) or name == _base(getattr(node.func, "value", None)):
                    self._actors[name].add(node)
        views = {pair for node in located for pair in _views(node)}
        for by_name in (self._touchers, self._actors):
            while any(by_name[view] - by_name[base] for view, base in views):
                for view, base in views:
                    by_name[base] |= by_name[view]

    def rebinds(self, node: Node) -> bool:
        """Whether a name or an attribute may come to stand for something else."""
        if isinstance(node, ast.Attribute):
            return node.attr in self.attributes
        owner = owner_of(node.id, node)
        return (owner, node.id) in self._rebound or (isinstance(owner, ast.Module) and node.id in self.attributes)

    def rebuilds(self, name: str) -> bool:
        """Whether a model of that name may be given other layers, or another optimizer or loss."""
        return any(files.method_of(node) in _REBUILDS for node in self._actors[name])

    def acts_on(self, name: str) -> bool:
        """Whether an object of that name may have a method called, or an item set."""
        return bool(self._actors[name])

    def is_one_for_the_job(self, node: Node) -> bool:
        """A variable of a function that is called again, as for each fold, is another each time."""
        owner = owner_of(node.id, node) if isinstance(node, ast.Name) else None
        return not self.rebinds(node) and (not isinstance(owner, FUNCTIONS) or owner in self._once)

    def alters(self, name: str, apart_from: Iterable[Node] = ()) -> bool:
        """Whether an array or a container of that name may be changed in place."""
        return bool(self._touchers[name].difference(apart_from))

    def _is_early_in_its_scope(self, node: Node, name: str) -> bool:
        """A function's variables are new in each call."""
        scope = scope_of(node)
        is_a_functions = not isinstance(scope, ast.Module)
        return is_a_functions and owner_of(name, node) is scope and node.lineno < self._starts.get(scope, float("inf"))

    def _is_early(self, node: Node) -> bool:
        scope = scope_of(node)
        if scope in self._starts:
            return scope in self._once and node.lineno < self._starts[scope]
        if scope not in self._early:
            self._early[scope] = isinstance(scope, ast.Module) and self._is_the_scripts
            self._early[scope] |= self._is_only_called_early(scope)
        return self._early[scope]

    def _is_only_called_early(self, scope: Node) -> bool:
        mentions = self._project.mentions(scope) if isinstance(scope, ast.FunctionDef) else []
        is_a_method = isinstance(scope.parent, ast.ClassDef) and scope.name != "__init__" and scope.parent.bases
        called = (isinstance(name.parent, ast.Call) and name.parent.func is name for name in mentions)
        return bool(mentions) and not is_a_method and all(called) and all(map(self._is_early, mentions))


def locals_of(scope: Node) -> Set[str]:
    if not hasattr(scope, "own_names"):
        own = [node for node in walk(scope) if node is not scope and hasattr(node, "lineno")]
        own = [node for node in own if scope_of(node) is scope]
        shared = {name for node in own if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names}
        scope.own_names = set(filter(None, map(_bound_by, own))) - shared
    return set(scope.own_names)


def owner_of(name: str, node: Node) -> Node:
    """The function, comprehension or module whose variable that is."""
    for outer in around(node):
        targets = [generator.target for generator in getattr(outer, "generators", ())]
        if name in map(_bound_by, walk(*targets)) or (isinstance(outer, FUNCTIONS) and name in locals_of(outer)):
            return outer
    return node.file.tree


def loads(*nodes: Node) -> List[Node]:
    """The names that are read, in the order of the source. That of `x += 1` is one."""
    names: List[Node] = [node for node in walk(*nodes) if isinstance(node, ast.Name)]
    read = (name for name in names if isinstance(name.ctx, ast.Load) or isinstance(name.parent, ast.AugAssign))
    return sorted(read, key=lambda name: (name.lineno, name.col_offset))


def stores(*nodes: Node) -> List[Node]:
    names = (node for node in walk(*nodes) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return sorted(names, key=lambda name: (name.lineno, name.col_offset))


def only_reads(call: Node) -> bool:
    root, name = dotted(call.func).partition(".")[0], last_name(call.func)
    if root and root in (call.file.tensorflow, call.file.name_for("numpy")):
        return name not in _WRITERS_OF_NUMPY and not files.keyword(call, "out")
    return name in _READERS or bool(computing_function(call))


def is_of_numpy(call: Node) -> bool:
    """And its result follows from its arguments alone."""
    *modules, name = dotted(call.func).split(".")
    is_plain = modules[:1] == [call.file.name_for("numpy")] and "random" not in modules
    return is_plain and name in _COMPUTE_IN_NUMPY and not files.keyword(call, "out")


def computing_function(call: Node) -> Node:
    """The file's own function that it calls, if that changes nothing but its own variables. Otherwise None."""
    named = [
        node for node in call.file.tree.body if isinstance(node, ast.FunctionDef) and node.name == dotted(call.func)
    ]
    function: Node = named[0] if len(named) == 1 and not named[0].decorator_list else None
    if function is None:
        return None
    shared = {_bound_by(node) for node in walk(function.args)} | {name.id for name in loads(function)} - locals_of(
        function
    )
    views = [pair for node in walk(function) for pair in _views(node)]
    for _ in views:
        shared |= {view for view, base in views if base in shared}
    for node in walk(*function.body):
        if isinstance(node, ast.Call):
            is_own = files.method_of(node) == "append" and _base(getattr(node.func, "value", None)) not in shared
            if not (
                is_own or is_of_numpy(node) or files.method_of(node) in ARRAY_METHODS or dotted(node.func) in _BUILTINS
            ):
                return None
        elif isinstance(node, _REACH_OUT) or _is_a_late_store(node) or shared.intersection(_touched_by(node)):
            return None
    return function


def _anchor(statement: Node) -> Node:
    return [statement, *files.loops_around(statement)][-1]


def _bound_by(node: Node) -> str:
    if isinstance(node, ast.Name):
        return "" if isinstance(node.ctx, ast.Load) else node.id
    return node.arg if isinstance(node, ast.arg) else node.name if isinstance(node, ast.FunctionDef) else ""


def _is_a_late_store(node: Node) -> bool:
    if not isinstance(node, ast.Attribute) or isinstance(node.ctx, ast.Load):
        return False
    return not (dotted(node.value) == "self" and getattr(scope_of(node), "name", "") in _CONSTRUCTORS)


def _is_a_plain_objects(attribute: Node) -> bool:
    """So it is no layer's or optimizer's."""
    home = scope_of(attribute).parent
    return (
        dotted(attribute.value) == "self"
        and isinstance(home, ast.ClassDef)
        and {"object"}.issuperset(map(dotted, home.bases))
    )


def _base(node: Node) -> str:
    """The name of what it may share its memory with."""
    if isinstance(node, (ast.Subscript, ast.Starred)) or (isinstance(node, ast.Attribute) and node.attr == "T"):
        return _base(node.value)
    if isinstance(node, ast.Call) and dotted(node.func) == "vars" and node.args:
        return _base(node.args[0])
    if isinstance(node, ast.Call) and last_name(node.func) in ("reshape", "transpose", "ravel", "asarray", "squeeze"):
        is_numpys = dotted(node.func).partition(".")[0] == vars(node)["file"].name_for("numpy")
        return _base(node.args[0] if is_numpys and node.args else getattr(node.func, "value", None))
    return last_name(node)


def _touched_by(node: Node) -> Iterator[str]:
    if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
        yield _base(node)
    elif isinstance(node, ast.AugAssign):
        yield _base(node.target)
    elif isinstance(node, ast.Call) and not only_reads(node):
        given = [getattr(node.func, "value", None), *node.args, *(named.value for named in node.keywords)]
        yield from filter(None, map(_base, given))


def _views(node: Node) -> Iterator[Tuple[str, str]]:
    """Names, each with one that it may be another name for, or for a part of."""
    targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
    if isinstance(node, (ast.Assign, ast.For)):
        value = node.value if isinstance(node, ast.Assign) else node.iter
        is_a_loop_over = isinstance(value, ast.Call) and last_name(value.func) in ("zip", "enumerate")
        for source in getattr(value, "args" if is_a_loop_over else "elts", [value]):
            names = (last_name(inner) for inner in walk(*targets) if isinstance(getattr(inner, "ctx", 0), ast.Store))
            yield from ((name, _base(source)) for name in names if name and _base(source))
