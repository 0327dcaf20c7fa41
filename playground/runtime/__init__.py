"""One launch, and the tensors that it takes. Internal: `playground` exports what is public.

`planner` leads a call through the other modules. `binding` and `arrays` read the arguments, and `loans` says
whether a lazy op holds one. `plan` picks a build from `builds`, and a `geometry`. `proofs` accepts or refuses
the plan, `on_gpu` or `on_simulator` runs it, and `warm` repeats it, with the help of `call_forms`, `repeats`
and `variants`.
"""
