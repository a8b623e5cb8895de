"""The user's files as syntax trees, and ways to find things in them."""

import ast
import collections
import contextlib
import io
import os
import pathlib
import tokenize
from typing import Any, Container, Dict, Iterable, Iterator, List, Optional, Tuple

import asttokens

from steptrace.remedies.inspection import Calls, Place

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
LOOPS = (ast.For, ast.While)
Node = Any  # With the `parent` and the `file` that `SourceFile` gives it, and asttokens's marks.


class SourceFile:
    def __init__(self, path: str) -> None:
        self.path, self.content = path, pathlib.Path(path).read_bytes()
        self.encoding = tokenize.detect_encoding(io.BytesIO(self.content).readline)[0]
        self.text = self.content.decode(self.encoding)
        self.newline = "\r\n" if "\r\n" in self.text else "\n"
        self.tree: Node = ast.parse(self.text)
        self.tree.parent, self.nodes = None, list(walk(self.tree))
        for node in self.nodes:
            node.file = self
            for child in ast.iter_child_nodes(node):
                vars(child)["parent"] = node
        self._new_names: Dict[object, str] = {}
        self._tokens: Optional[asttokens.ASTTokens] = None

    @property
    def is_editable(self) -> bool:
        """A patch reaches only what is below the folder in which it is applied."""
        return not os.path.isabs(self.path)

    @property
    def tokens(self) -> asttokens.ASTTokens:
        self._tokens = self._tokens or asttokens.ASTTokens(self.text, tree=self.tree)
        return self._tokens

    def name_for(self, *modules: str) -> Optional[str]:
        """That of the first of them that the file imports at its top level."""
        imports = [name for node in self.tree.body if isinstance(node, ast.Import) for name in node.names]
        return next((name.asname or name.name for name in imports if name.name in modules), None)

    @property
    def tensorflow(self) -> Optional[str]:
        return self.name_for("tensorflow", "tensorflow.compat.v1", "tensorflow.compat.v2")

    def new_name(self, wanted: str, purpose: object) -> str:
        """It is the same for the same purpose, and no other's."""
        taken = {*(token.string for token in self.tokens.tokens), *self._new_names.values()}
        names = (wanted, *(f"{wanted}_{number}" for number in range(2, len(taken) + 3)))
        return self._new_names.setdefault(purpose, next(name for name in names if name not in taken))


class Project:
    def __init__(self, paths: Iterable[str]) -> None:
        self.files: Dict[str, SourceFile] = {}
        for path in paths:
            with contextlib.suppress(OSError, SyntaxError, ValueError):  # A trial made it, or it is compiled.
                self.files[path] = SourceFile(path)
        self.nodes = [node for file in self.files.values() for node in file.nodes]
        self._mentions = collections.defaultdict(list)
        for node in self.nodes:
            if isinstance(getattr(node, "ctx", None), ast.Load):
                self._mentions[last_name(node)].append(node)

    def call(self, calls: Calls, callees: Container[str] = ()) -> Node:
        """None unless it is written as a call of that method or one of those, that can be told from others there."""
        file, line = self.files.get(calls.place.path), calls.place.line
        every = [node for node in file.nodes if isinstance(node, ast.Call)] if file and file.tokens else []
        named: List[Node] = [node for node in every if method_of(node) == calls.method or dotted(node.func) in callees]
        # Pythons differ in which of a call's lines they give.
        found = [node for node in named if is_marked(node) and node.lineno <= line <= node.last_token.start[0]]
        own = [node for node in found if node.func.last_token.start[0] <= line] or found
        own.sort(key=lambda node: node.last_token.index)
        return own[calls.nth] if calls.nth < len(own) else None

    def statement(self, place: Place) -> Node:
        """The innermost at that line, or None."""
        file = self.files.get(place.path)
        found = [node for node in file.nodes if isinstance(node, ast.stmt)] if file else []
        return max((node for node in found if covers(node, place)), key=lambda node: len(around(node)), default=None)

    def functions(self, place: Place) -> List[Node]:
        """Those whose code begins at that line."""
        file = self.files.get(place.path)
        found = [node for node in file.nodes if isinstance(node, FUNCTIONS)] if file else []
        return [node for node in found if first_line(node) == place.line]

    def mentions(self, function: Node) -> List[Node]:
        """By name alone, so there may be too many."""
        named = function.parent if getattr(function, "name", "") in ("__init__", "__call__", "call") else function
        return self._mentions[named.name] if hasattr(named, "name") else [function]

    def ways_to(self, node: Node, within: Tuple[Node, ...] = ()) -> int:
        """At most how many different stacks lead to it."""
        scope = scope_of(node)
        if isinstance(scope, ast.Module) or scope in within or len(within) > 8:
            return int(isinstance(scope, ast.Module))
        return sum(self.ways_to(mention, (*within, scope)) for mention in self.mentions(scope)) or 1


def walk(*nodes: Node) -> Iterator[Node]:
    return (inner for node in nodes for inner in ast.walk(node))


def is_marked(node: Node) -> bool:
    """What is inside an f-string is not."""
    return bool(node.file.tokens) and not any(isinstance(outer, ast.JoinedStr) for outer in around(node))


def span(node: Node) -> Tuple[int, int]:
    return (node.first_token.startpos, node.last_token.endpos) if node.file.tokens else (0, 0)


def text_of(node: Node) -> str:
    return str(node.file.text[slice(*span(node))])


def first_line(node: Node) -> int:
    return int(min(inner.lineno for inner in [node, *getattr(node, "decorator_list", ())]))


def covers(node: Node, place: Place) -> bool:
    last = max(getattr(inner, "lineno", 0) for inner in walk(node))
    return bool(node.file.path == place.path and first_line(node) <= place.line <= last)


def place_of(node: Node) -> Place:
    is_a_method = method_of(node) and is_marked(node)
    return Place(node.file.path, node.func.last_token.start[0] if is_a_method else node.lineno)


def around(node: Node) -> List[Node]:
    """The innermost first."""
    return [node.parent, *around(node.parent)] if node.parent else []


def scope_of(node: Node) -> Node:
    return next(outer for outer in around(node) if isinstance(outer, (*FUNCTIONS, ast.Module)))


def statement_of(node: Node) -> Node:
    return next(outer for outer in [node, *around(node)] if isinstance(outer, ast.stmt))


def loops_around(node: Node) -> List[Node]:
    """Within its own function, the innermost first."""
    outer = around(node)
    return [loop for loop in outer[: outer.index(scope_of(node))] if isinstance(loop, LOOPS)]


def block_of(statement: Node) -> List[Node]:
    blocks = (value for _, value in ast.iter_fields(statement.parent) if isinstance(value, list))
    return next(block for block in blocks if statement in block)


def neighbour(statement: Node, offset: int) -> Node:
    block = block_of(statement)
    index = block.index(statement) + offset
    return block[index] if 0 <= index < len(block) else None


def dotted(node: Node) -> str:
    """As in "tf.nn.relu". Empty for anything but names and attributes."""
    if isinstance(node, ast.Attribute):
        return dotted(node.value) and f"{dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def last_name(node: Node) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def method_of(node: Node) -> str:
    return node.func.attr if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else ""


def keyword(call: Node, name: str) -> Node:
    """Its value, or None."""
    return next((given.value for given in call.keywords if given.arg == name), None)


def first_argument(call: Node, name: str) -> Node:
    """By that name or by position, or None."""
    return keyword(call, name) or next(iter(call.args), None)


def is_open(call: Node) -> bool:
    """It has * or ** arguments, which may hold anything."""
    return any(isinstance(given, ast.Starred) for given in call.args) or any(not given.arg for given in call.keywords)


def literal(node: Node) -> Any:
    """None for anything else."""
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
