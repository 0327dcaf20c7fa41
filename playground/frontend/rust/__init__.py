"""Rust cells. `cells` reads one, `frame` builds its functions, and a dialect says what its names mean."""
