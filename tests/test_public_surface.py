"""Programs rely on every public name and argument, so none may change by accident.

After a deliberate addition, run this file to write public_surface.txt again.
"""

import importlib
import inspect
from pathlib import Path

PINNED = Path(__file__).with_name("public_surface.txt")
MODULES = ("playground", "playground.lang", "playground.exercises", "playground.lessons")


def parameters_of(function):
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in signature.parameters.values()
        if each.name not in ("self", "cls")
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=")


def lines_for(path, thing):
    if inspect.isroutine(thing):
        yield path + parameters_of(thing)
        return
    yield path
    if not inspect.isclass(thing):
        return
    ours = [base for base in thing.__mro__ if base.__module__.startswith("playground")]
    members = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    for name in sorted(name for name in members if not name.startswith("_")):
        member = getattr(thing, name, None)
        is_method = inspect.isfunction(member) or inspect.ismethod(member)
        yield f"{path}.{name}{parameters_of(member) if is_method else ''}"


def surface():
    modules = {name: importlib.import_module(name) for name in MODULES}
    return [
        line
        for path, module in modules.items()
        for name in sorted(module.__all__)
        for line in lines_for(f"{path}.{name}".removeprefix("playground."), getattr(module, name))
    ]


def test_the_public_surface_is_as_pinned():
    assert surface() == PINNED.read_text("utf-8").splitlines()


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in surface()), "utf-8")
