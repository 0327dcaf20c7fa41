"""cuda-oxide, the dialect of %%simt cells. Importing the modules below fills its table."""

from playground.frontend.rust.dialect import CORE, Dialect

DIALECT = Dialect("cuda-oxide", CORE)
