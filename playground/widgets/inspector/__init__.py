"""The inspector: a trace as an interactive picture, and as a still image of its first frame.

Python draws every frame, and two thin painters put it on screen. The browser handles pointing by itself;
a click changes the reader's `Choice`, and asks the kernel for the next frame.

    Trace, Choice ─► subject ─► views/* ─► frame ─┬─► widget ─► static/*.js
                                   │              └─► still (a PNG)
                                   └── drawing (shapes, labels, spots), and its larger parts:
                                       panels (arrays, placed by sheet and arrangement),
                                       source_rows, strips, lanes, sectors, banks, shared_values

A new view is a function under `views/`, entered in `views/__init__.py`. It needs no JavaScript.
"""
