"""A text for what a function's code does, without its comments, layout or position in a file.

It comes from the syntax tree, which all Python versions share. Code whose source is gone, or was
edited since it was loaded, has only its bytecode, which holds for one version.
"""

import ast
import dis
import linecache
import sys
import warnings
from collections.abc import Iterator
from types import CodeType

_Definition = ast.FunctionDef | ast.Lambda

# Definitions get line numbers from this one on, which identify their compiled code objects.
_FIRST_MARKER_LINE = 10**7
_IGNORED_FIELDS = {"annotation", "returns", "type_comment", "kind", "ctx"}


def get_function_text(code: CodeType) -> str:
    """A canonical text that differs between code objects that behave differently."""
    definition = _find_definition(code)
    if definition is None:
        return f"{sys.implementation.cache_tag} {_dump_bytecode(code)}"
    return _dump_ast([definition.args, definition.body])


def find_referenced_names(code: CodeType, *operations: str) -> list[str]:
    """The names that `code`, or code nested in it, passes to the bytecode `operations`."""
    instructions = (
        instruction for nested in _walk_code(code) for instruction in dis.get_instructions(nested)
    )
    return sorted(
        {instruction.argval for instruction in instructions if instruction.opname in operations}
    )


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def _dump_bytecode(value: object) -> str:
    if isinstance(value, CodeType):
        arguments = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
        names = value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars
        handlers = getattr(value, "co_exceptiontable", b"")
        return _dump_bytecode((value.co_code, handlers, arguments, names, value.co_consts))
    if isinstance(value, tuple):
        return f"({','.join(map(_dump_bytecode, value))})"
    if isinstance(value, frozenset):
        return f"{{{','.join(sorted(map(_dump_bytecode, value)))}}}"
    return ascii(value)


def _find_definition(code: CodeType) -> _Definition | None:
    """The definition in the source file of `code` that compiles to `code`."""
    linecache.checkcache(code.co_filename)
    source, expected = "".join(linecache.getlines(code.co_filename)), _dump_bytecode(code)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The file emitted its warnings when it was loaded.
            statements = ast.parse(source).body
            marked = _mark_definitions(statements, code.co_name)
            # A notebook compiles each statement alone, which changes how imports are called.
            for body in (statements, *([statement] for statement in statements)):
                module, flags = ast.Module(body, []), ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
                for compiled in _walk_code(compile(module, "", "exec", flags, dont_inherit=True)):
                    if compiled.co_firstlineno in marked and _dump_bytecode(compiled) == expected:
                        return marked[compiled.co_firstlineno]
    except SyntaxError:
        pass
    return None


def _mark_definitions(statements: list[ast.stmt], name: str) -> dict[int, _Definition]:
    """Give each definition called `name` a unique line number."""
    marked: dict[int, _Definition] = {}
    for node in ast.walk(ast.Module(statements, [])):
        if isinstance(node, _Definition) and getattr(node, "name", "<lambda>") == name:
            line = _FIRST_MARKER_LINE + len(marked)
            marked[line] = node
            # A decorated function starts at its first decorator.
            for start in (node, *getattr(node, "decorator_list", [])[:1]):
                start.lineno = start.end_lineno = line
                start.col_offset = start.end_col_offset = 0
    return marked


def _dump_ast(node: object) -> str:
    """Like `ast.dump`, but without empty fields, which newer Python versions add."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        fields = (
            f"{name}={_dump_ast(value)}"
            for name, value in sorted(ast.iter_fields(node))
            if name not in _IGNORED_FIELDS and value is not None and value != []
        )
        return f"{type(node).__name__}({','.join(fields)})"
    if isinstance(node, list):
        return f"[{','.join(_dump_ast(item) for item in node if not _is_docstring(item))}]"
    return ascii(node)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
