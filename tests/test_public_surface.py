"""Programs rely on every public name, argument and default, so none may change by accident.

After a deliberate addition, run this file to write public_surface.txt again.
"""

import importlib
import inspect
import re
from pathlib import Path

PINNED = Path(__file__).with_name("public_surface.txt")
MODULES = ("playground", "playground.lang", "playground.exercises", "playground.lessons")
# Their members are public, since results hold them, but their names and constructors are not.
PARTS_OF_RESULTS = {
    "experiments.sweeps": "Point Refusal",
    "experiments.tuning": "Candidate",
    "timing.ceilings": "Ceilings",
    "timing.work": "Traffic Work",
    "runtime.results": "OptOut Ownership",
    "tracing.trace": "AccessCount Owners TracedArray",
}


def parameters_of(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name not in ("self", "cls")]
    return re.sub(r"<class '[\w.]*\.(\w+)'>", r"\1", str(inspect.Signature(bare)))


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
    for path in MODULES:
        module = importlib.import_module(path)
        for name in sorted(module.__all__):
            yield from lines_for(f"{path}.{name}".removeprefix("playground."), getattr(module, name))
    for path, names in PARTS_OF_RESULTS.items():
        module = importlib.import_module(f"playground.{path}")
        for name in names.split():
            yield from lines_for(f"({name})", getattr(module, name))


def test_the_public_surface_is_as_pinned():
    assert list(surface()) == PINNED.read_text("utf-8").splitlines()


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in surface()), "utf-8")
