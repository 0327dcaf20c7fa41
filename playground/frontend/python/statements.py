"""Builds the body of one function, the kernel's own or a helper's that is being inlined."""

from __future__ import annotations

import ast
import re
from dataclasses import replace
from functools import partial
from typing import Any

from playground.diagnostics import CompileError, Span, count_of
from playground.frontend.core import builtins, subscripts
from playground.frontend.core.builtins.complexes import convert
from playground.frontend.core.builtins.iteration import counted
from playground.frontend.core.builtins.pipelines import name_declaration
from playground.frontend.core.builtins.printing import message_of
from playground.frontend.core.builtins.table import Builtin, is_number, unknown_in
from playground.frontend.core.builtins.views import extents
from playground.frontend.core.compilation import Compilation
from playground.frontend.core.compounds import Complex, CompoundArray, NarrowedArray
from playground.frontend.core.control import Exit, LoopExits, assert_that, require_step
from playground.frontend.core.functions import AnyFunction
from playground.frontend.core.items import Counted, Unknown, UnsafeMark, absorb, describe
from playground.frontend.core.lookup import kernel_behind_builtin
from playground.frontend.core.pipelines import Pipeline
from playground.frontend.core.triton import Triton
from playground.ir import ops
from playground.ir.signature import ConstAnnotation
from playground.ir.types import CompoundDType, DType, Type, boolean
from playground.ir.values import Fragment, Message, Operand, Value, View

from . import operators
from .definitions import PythonDefinition
from .expressions import Evaluator
from .header import read_annotation
from .parsing import assigned_names


class Body(Evaluator):
    def __init__(self, compilation: Compilation, function: PythonDefinition, caller: Span | None) -> None:
        super().__init__(compilation, function.module, caller)
        self.function = function
        self.local_names = function.local_names
        # None in the kernel itself, whose `return` ends the thread.
        self.return_exit: Exit | None = None
        # A `return` or a `break` depends on something unknown, so the result is unknown too.
        self.uncertain = False
        self.control.state.is_folding = self.b.semantics.unrolls_loops

    def build(self) -> None:
        """Raises Diverged if control does not reach the end of the function."""
        with self.b.opted_out(self.module.unsafe):
            self.run(self.function.node.body)

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            with self.b.at(self.span(statement)):
                self.compilation.count_steps()
                try:
                    self._statement(statement)
                finally:
                    self.record(statement, None)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.AnnAssign(value=None):
                pass
            case ast.Expr(value=ast.Call(func=ast.Name(id=name)) as call) if name not in self.names:
                self._call_for_effect(call, name)
            case ast.Expr(value=ast.Compare(ops=[ast.Eq()])):
                raise self.b.error("this compares, and nothing uses the result", "To assign, write one =.")
            case ast.Expr(value=value):
                if isinstance(self.evaluate(value), Builtin | AnyFunction):
                    text = self.b.span.text
                    raise self.b.error(f"{text} is named here, but never called", f"Write {text}().")
            case ast.Assign(targets=targets, value=value):
                item = self.b.semantics.stored(self.b, self.evaluate(value))
                for target in targets:
                    self.assign(target, item)
            case ast.AnnAssign(target=target, annotation=annotation, value=ast.expr() as value):
                # Triton heeds no annotation of a variable but tl.constexpr.
                is_read = not isinstance(self.b.semantics, Triton) or "constexpr" in ast.unparse(annotation)
                item, kind = self.evaluate(value), read_annotation(self, annotation) if is_read else None
                if not isinstance(kind, ConstAnnotation):
                    item = self.b.semantics.stored(self.b, self.converted(item, kind))
                self.assign(target, item)
            case ast.AugAssign():
                self._update(node)
            case ast.Assert():
                self._assert(node)
            case ast.If():
                self._if(node)
            case ast.For(orelse=[_, *_]) | ast.While(orelse=[_, *_]):
                raise self.b.error(
                    "kernels do not have `else` on a loop", "Set a flag before `break`, and test it."
                )
            case ast.For():
                self._for(node)
            case ast.While():
                self._while(node)
            case ast.With(items=[ast.withitem(context_expr=context, optional_vars=None)], body=body) if (
                isinstance(self.evaluate(context), UnsafeMark)
            ):
                with self.b.opted_out(replace(self.span(context), caller=None)):
                    self.run(body)
            case ast.With():
                raise self.b.error("the only `with` in kernels is `with unsafe():`")
            case ast.Break() | ast.Continue():
                if not (loops := self.control.state.loops):
                    raise self.b.error(f"`{self.b.span.text}` stands outside any loop")
                self.control.leave(loops[-1].break_ if isinstance(node, ast.Break) else loops[-1].continue_)
            case ast.Return(value=value):
                item = value and self.b.semantics.stored(self.b, self.evaluate(value))
                if self.return_exit is None:
                    self.control.end_thread()
                self.control.leave(self.return_exit, item)
            case _:
                raise self.unsupported(node)

    def _call_for_effect(self, call: ast.Call, name: str) -> None:
        """A kernel never hides a built-in, yet `add(z, x, y)` can only mean the user's own `add`."""
        compilation = self.compilation
        kernel = kernel_behind_builtin(self.module, name, compilation.dependencies)
        if kernel is None or kernel in compilation.calls or not all(item.arg for item in call.keywords):
            self.evaluate(call)
            return
        arguments = self._sequence(call.args)
        keywords = {str(item.arg): self.evaluate(item.value) for item in call.keywords}
        rival = builtins.find(name)
        if isinstance(rival, Builtin) and rival.suits(self.b, compilation.track, arguments, keywords):
            rival.call(self.b, arguments, keywords)
        elif isinstance(kernel, AnyFunction):
            kernel.call(compilation, arguments, keywords)
        else:
            raise kernel.refusal(self.b.span)

    def keys(self, node: ast.expr) -> list[Any]:
        """Only a minus sign in the subscript counts from the end: `x[N - 1]` with N = 0 is a fault."""
        parts = node.elts if isinstance(node, ast.Tuple) and node.elts else [node]
        return [
            self.b.value(key)
            if isinstance(key, int) and key < 0 and not isinstance(part, ast.UnaryOp)
            else key
            for part, key in zip(parts, super().keys(node), strict=True)
        ]

    def converted(self, item: Any, annotation: Any) -> Any:
        """An item under an annotation: only a dtype changes it."""
        if isinstance(annotation, CompoundDType) and isinstance(item, Operand | Complex):
            return convert(self.b, item, annotation)
        if not (isinstance(annotation, DType) and is_number(item)):
            return item
        value = self.b.coerce(item, annotation)
        return (
            self.b.converted(value, Type(value.dtype, witness=value.type.witness))
            if value.type.weak
            else value
        )

    # Assignment

    def assign(self, target: ast.expr, item: Any) -> None:
        with self.b.at(self.span(target)):
            match target:
                case ast.Name(id=name):
                    self._require_no_lost_output(target, item)
                    self.names[name] = self._named(item, name)
                case ast.Tuple(elts=targets) | ast.List(elts=targets):
                    parts = (absorb([item]),) * len(targets) if isinstance(item, Unknown) else item
                    view = item.views[0] if isinstance(item, CompoundArray) else item
                    if isinstance(view, View) and view.rank:
                        subscripts.require_length(self.b, view, len(targets))
                        parts = tuple(subscripts.read(self.b, item, [at]) for at in range(len(targets)))
                    if not isinstance(parts, tuple) or len(parts) != len(targets):
                        raise self._cannot_unpack(item, len(targets))
                    for inner, part in zip(targets, parts, strict=True):
                        self.assign(inner, part)
                case ast.Subscript(value=owner, slice=key):
                    subscripts.write(self.b, self.evaluate(owner), self.keys(key), item)
                case _:
                    raise self.b.error("only names and array elements can be assigned")

    def _cannot_unpack(self, item: Any, count: int) -> CompileError:
        message = f"{describe(item)} cannot be unpacked into {count_of(count, 'name')}"
        if re.search(r"grid\w*\(|\.shape", self.b.span.source.line(self.b.span.line)):
            return self.b.error(message, "grid(n) gives n numbers, and .shape one for each dimension.")
        return self.b.error(message)

    def _require_no_lost_output(self, target: ast.Name, item: Any) -> None:
        """`x = x[i]` is fine if x is then used. If it is not, a store was meant."""
        array = self.names.get(target.id)
        if not (isinstance(array, View) and array.space == "global" and is_number(item)):
            return
        statements = (node for node in ast.walk(self.function.node) if isinstance(node, ast.Assign))
        own = next((node for node in statements if target in node.targets), None)
        uses = (
            node
            for node in ast.walk(self.function.node)
            if isinstance(node, ast.Name) and node.id == target.id
        )
        if own and all((use.lineno, use.col_offset) < (own.end_lineno, own.end_col_offset) for use in uses):
            store = f"{target.id}.store(tile)" if self.b.stage == "tile" else f"{target.id}[i] = value"
            raise self.b.error(
                f"this gives the name {target.id} a new meaning, and leaves the array as it is",
                f"To change the array, write {store}.",
            )

    def _named(self, item: Any, name: str) -> Any:
        """Passes the user's name on, so that messages, the IR and the C++ use it."""
        if isinstance(item, Value) and item.constant is None:
            item.name = item.name or name
        elif isinstance(item, Fragment):
            self._named(item.registers, name)
        elif isinstance(item, Complex):
            self._named(item.real, f"{name}.real"), self._named(item.imag, f"{name}.imag")
        elif isinstance(item, CompoundArray):
            first = self._named(item.views[0], name)
            return replace(item, views=tuple(replace(view, name=first.name) for view in item.views))
        elif isinstance(item, Pipeline | ops.SplitBarrier):
            name_declaration(item, name)
        elif isinstance(item, View) and item.name == item.space and item.base.name == item.space:
            item.buffers[0].name = item.base.name = name
            return replace(item, name=name)
        elif isinstance(item, View) and not item.name.isidentifier():
            return replace(item, name=name)
        return item

    def _update(self, node: ast.AugAssign) -> None:
        target = node.target
        if not isinstance(target, ast.Subscript):
            new = operators.as_written(
                self.b, node, node.op, self.evaluate(target), self.evaluate(node.value)
            )
            self.assign(target, self.b.semantics.stored(self.b, new))
            return
        owner, keys = self.evaluate(target.value), self.keys(target.slice)
        with self.b.at(self.span(target)):
            old = subscripts.read(self.b, owner, keys)
        new = operators.apply(self.b, node.op, old, self.evaluate(node.value))
        with self.b.at(self.span(target)):
            subscripts.write(self.b, owner, keys, new)

    def _assert(self, node: ast.Assert) -> None:
        test = self.evaluate(node.test)
        condition = self.b.truth(test) if isinstance(test, Value) else operators.truth(self.b, test)
        if isinstance(condition, Unknown) or condition is True:
            return

        def message() -> Message:
            detail = self.span(node.test).text if node.msg is None else self.evaluate(node.msg)
            return () if unknown_in(detail) else message_of(self.b, detail)

        assert_that(self.b, self.b.value(condition), message)

    # Control flow

    def _forget(self, node: ast.stmt, unknown: Unknown) -> None:
        """A statement depends on an argument that is not known yet, so all that it decides is unknown too."""
        self.names.update(dict.fromkeys(assigned_names([node]), unknown))
        self.uncertain |= any(isinstance(inner, ast.Return | ast.Break) for inner in ast.walk(node))

    def _test(self, condition: bool | Value | Unknown) -> Value:
        return Value(Type(boolean)) if isinstance(condition, Unknown) else self.b.value(condition)

    def _if(self, node: ast.If) -> None:
        condition = self.condition(node.test)
        if isinstance(condition, bool):
            self.run(node.body if condition else node.orelse)
            return
        try:
            if not (isinstance(condition, Unknown) and condition.maybe_constant):
                arms = partial(self.run, node.body), partial(self.run, node.orelse)
                self.control.branch(self._test(condition), *arms, assigned=assigned_names([node]))
        finally:
            if isinstance(condition, Unknown):
                self._forget(node, condition)

    def _while(self, node: ast.While) -> None:
        def iteration(exits: LoopExits) -> None:
            test = self._test(self.condition(node.test))
            self.control.branch(test, lambda: None, partial(self.control.leave, exits.break_))
            self.run(node.body)

        self.control.loop(assigned_names([node]), iteration)

    def _for(self, node: ast.For) -> None:
        def body(item: Any, exits: LoopExits) -> None:
            self.assign(node.target, item)
            self.run(node.body)

        b, sequence, span = self.b, self.evaluate(node.iter), self.span(node.iter)
        if isinstance(sequence, tuple):
            self.control.unrolled(partial(body, item) for item in sequence)
            return
        if isinstance(sequence, Unknown):
            unknown = absorb([sequence])
            is_range = isinstance(node.iter, ast.Call) and ast.unparse(node.iter.func) == "range"
            if not is_range:
                # The loop may be unrolled, which would keep constants constant.
                self._forget(node, unknown)
            sequence = Counted(0, Value(b.size_type()), 1, lambda index: index if is_range else unknown)
        if isinstance(array := sequence, CompoundArray | NarrowedArray) and (shape := extents(b, array)):
            sequence = Counted(0, shape[0], 1, lambda index: subscripts.read(b, array, [index]))
        with b.at(span):
            source = counted(b, sequence)
            given = [source.start, source.stop, source.step]
            counter = b.semantics.counter_type(b, source.written or given)
            start, stop, step = (b.cast(bound, counter.dtype) for bound in given)
            require_step(b, step)
        source = replace(source, start=start, stop=stop, step=step, element=b.at(span)(source.element))
        self.control.for_each(source, counter, assigned_names([node]), body)
