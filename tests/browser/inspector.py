"""Uses the inspector widget as a reader does, and reads only what is on the page."""

import re

_OWNER = re.compile(r"\[([\d, ]+)\].* block (\d+).*, thread (\d+).*, warp (\d+), lane (\d+)\.")


class Inspector:
    def __init__(self, cell):
        self.page = cell.page
        self.root = cell.locator(".pg-inspector")
        self.wait()

    def wait(self):
        self.root.and_(self.page.locator('[aria-busy="false"]')).wait_for()

    def open(self, view):
        self.root.get_by_role("tab", name=view).click()
        self.wait()
        return self

    def control(self, name):
        return self.root.get_by_role("group", name=name, exact=True)

    def choose(self, name, option):
        if (menu := self.control(name).locator("select")).count():
            menu.select_option(label=option)
        else:
            self.control(name).get_by_role("button", name=option, exact=True).click()
        self.wait()

    def set(self, name, number):
        self.control(name).locator("input").fill(str(number))
        self.wait()

    def text(self, part):
        return self.root.locator(f".pg-{part}").inner_text()

    def tabs(self):
        return self.root.get_by_role("tab").all_text_contents()

    def labels(self):
        return self.root.locator(".pg-drawing text").all_text_contents()

    def region(self, name):
        return self.root.get_by_role("application", name=name, exact=True)

    def _point(self, locator, down=0.5, across=0.5):
        locator.scroll_into_view_if_needed()
        box = locator.evaluate("(node) => node.getBoundingClientRect().toJSON()")
        self.page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])
        return self.text("readout")

    def hover(self, region, row, column, of):
        """Points at a cell of a region that has `of` rows and columns, and returns the readout."""
        return self._point(self.region(region), (row + 0.5) / of[0], (column + 0.5) / of[1])

    def hover_label(self, text, nth=0):
        return self._point(self.root.locator(".pg-drawing").get_by_text(text, exact=True).nth(nth))

    def click(self):
        """Where the pointer is."""
        self.page.mouse.down()
        self.page.mouse.up()
        self.wait()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait()
        return self.text("readout")

    def rings(self):
        """How many spots are lit."""
        return self.root.locator(".pg-rings").get_attribute("d").count("M")

    def unveiled(self, region, of):
        """The flat cells of a region that are lit."""
        script = """(region, [rows, columns]) => {
            const veil = region.ownerSVGElement.querySelector(".pg-veil");
            const { x, y, width, height } = region.getBBox();
            const centre = (cell) => new DOMPoint(
                x + ((cell % columns) + 0.5) * width / columns,
                y + (Math.floor(cell / columns) + 0.5) * height / rows,
            );
            return [...Array(rows * columns).keys()].filter((cell) => !veil.isPointInFill(centre(cell)));
        }"""
        return self.region(region).evaluate(script, list(of))


def reading(readout):
    """The readout's element index, block, thread, warp and lane."""
    index, *ids = _OWNER.search(readout).groups()
    return (tuple(map(int, index.split(","))), *map(int, ids))


def facts(owners, *index):
    """What the readout should say of an element, by the trace."""
    thread = int(owners.thread[index])
    return index, int(owners.block[index]), thread, thread // 32, thread % 32
