"""Rust cells.

parsing   makes a `syntax` tree of the text
cells     finds the kernels and helpers in it, each of which is a `functions.RustFunction`
frame     holds the state while one is built; `expressions`, `control`, `loops` and `calls` do the building
checking  refuses what rustc refuses and building does not notice
dialect   says what names mean: `core` for Rust's own, `simt` for cuda-oxide's and `tile` for cutile-rs's
"""
