"""The inspector: a trace as an interactive picture, and as a still of its first frame.

Python decides what a picture holds and where it goes; two thin painters put it on screen.

    Trace ─► scene ─┬─► payload ─► widget ─► static/*.js
               │    └─► still (matplotlib)
               └── sheet (where each element goes), drawings (borders, marks, labels), captions

A new view adds its facts to the scene, and a module under `static/` that paints them.
"""
