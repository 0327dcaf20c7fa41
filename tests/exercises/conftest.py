import pytest
from shells import fresh_notebook

SET_UP = "%load_ext playground\nimport numpy as np\nimport playground as pg\nfrom playground import exercises"


@pytest.fixture(scope="module")
def notebook():
    with fresh_notebook() as notebook:
        notebook.run(SET_UP)
        yield notebook
