"""Uses the inspector widget as a reader does, and reads only what is on the page."""

import re

_OWNER = re.compile(r"\[([\d, ]+)\].* block (\d+).*, thread (\d+).*: warp (\d+), lane (\d+)\.")


class Inspector:
    def __init__(self, cell):
        self.root = cell.locator(".pg-inspector")
        self.plot = self.root.locator(".pg-plot")
        self._wait_until_drawn()

    def _wait_until_drawn(self):
        self.root.locator('.pg-stage[aria-busy="false"]').wait_for()

    def button(self, group, option):
        return self.root.get_by_role("group", name=group).get_by_role("button", name=option, exact=True)

    def choose(self, group, option):
        self.button(group, option).click()
        self._wait_until_drawn()

    def text(self, part):
        return self.root.locator(f".pg-{part}").inner_text()

    def labels(self):
        return self.plot.locator(".pg-label-owner").all_text_contents()

    def _position(self, row, column, of):
        """The centre of a cell in the plot, where the array's edge holds `of` rows and columns."""
        script = """(plot, [down, across]) => {
            const edge = plot.querySelector(".pg-edge").getBoundingClientRect();
            const { x, y } = plot.getBoundingClientRect();
            return { x: edge.x - x + across * edge.width, y: edge.y - y + down * edge.height };
        }"""
        self.plot.scroll_into_view_if_needed()
        return self.plot.evaluate(script, [(row + 0.5) / of[0], (column + 0.5) / of[1]])

    def hover(self, row, column, of):
        self.plot.hover(position=self._position(row, column, of))

    def colour(self, row, column, of, canvas="all"):
        """A cell's colour as "#rrggbb", or None if it is not painted."""
        script = """(canvas, {x, y}) => {
            const scale = canvas.width / canvas.getBoundingClientRect().width;
            return [...canvas.getContext("2d").getImageData(x * scale, y * scale, 1, 1).data];
        }"""
        *rgb, alpha = self.plot.locator(f".pg-{canvas}").evaluate(script, self._position(row, column, of))
        return f"#{bytes(rgb).hex()}" if alpha else None

    def reading(self):
        """The readout's element index, block, thread, warp and lane."""
        index, *ids = _OWNER.search(self.text("readout")).groups()
        return (tuple(map(int, index.split(","))), *map(int, ids))


def facts(owners, *index):
    """What the readout should say of an element, by the trace."""
    thread = int(owners.thread[index])
    return index, int(owners.block[index]), thread, thread // 32, thread % 32
