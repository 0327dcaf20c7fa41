"""The intermediate representation, and the typed builder through which front ends make it. Internal.

A kernel is a list of ops on immutable values. Control flow nests regions, and a value leaves a
region only through a variable:

    kernel relu(x: Tensor[f32], y: Disjoint[f32]) stage=thread
      %i: i32 = special index_1d
      %v: f32 = load x[%i]
      declare $r: f32
      ...
      if %positive:
        $r <- %v
      else:
        $r <- 0.0

At the tile stage a shaped value is a block's whole tile; at the thread stage it is one thread's
registers.
"""
