"""The colours of every picture."""

# Pale enough for dark labels in any theme, with neighbours far apart under colour blindness too
# (most are from Paul Tol's "light" scheme). Their number is odd, so that owners a power of two
# apart, such as vertical neighbours in a grid, never share one.
OWNER_COLOURS = (
    "#77aadd",
    "#eedd88",
    "#44bb99",
    "#ffbbcc",
    "#aaaa22",
    "#99ddff",
    "#eea055",
    "#c4b5f0",
    "#bbcc33",
)

INK = "#1c2128"
MUTED = "#5c6570"
RULE = "#d0d4d9"
PAPER = "#ffffff"
ACCENT = "#2a6fb0"
ERROR = "#c62828"
WARNING = "#a35c00"
FAINT = "#eceef1"
