"""Kernels as objects. Internal: `playground` exports what is public.

The modules here follow one launch. `kernel` has the verbs; `binding` and `arrays` read the arguments; `plan`
picks a build from `builds`, and a `geometry`; `proofs` accepts or refuses it; `on_gpu` or `on_simulator` runs
it, and `warm` and `variants` repeat it. Each subpackage is a feature on top of that.
"""
