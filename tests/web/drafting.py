"""Working on a draft: as a form that is sent without scripts, and in a browser."""

import json
import re

from playwright.sync_api import expect

from tests.web.invented import hidden


def begun(client, kind="dose", document=None):
    """A new draft's path in the API."""
    files = document and {"file": ("trial.json", json.dumps(document))}
    response = client.submit("/ui/design", files=files, kind="" if document else kind)
    assert response.status_code == 303, response.text
    return response.headers["location"].removeprefix("/ui").removesuffix("/edit")


class Opened:
    """One step as someone has it before them. It goes stale if another edits the draft."""

    def __init__(self, client, trial, step):
        self._client, self._address, self._step = client, f"/ui{trial}/edit", step
        self.page = client.get(self._address, params={"step": step})
        self.shown = json.loads(hidden(self.page, "shown"))

    def cell(self, pattern, place=0):
        return [name for name in self.shown if re.fullmatch(pattern, name)][place]

    def send(self, typed=(), do=""):
        frame = {name: hidden(self.page, name) for name in ("shown", "once")}
        return self._client.submit(self._address, **self.shown | dict(typed), **frame, step=self._step, do=do)


class Bench:
    """The workbench in a browser, by the words on its page alone."""

    def __init__(self, page):
        self.page = page

    @property
    def trial(self):
        return re.search(r"/trials/\w+", self.page.url)[0]

    def saved(self):
        expect(self.page.locator("#sheet[aria-busy=true]")).to_have_count(0)

    def go(self, step):
        self.page.get_by_role("navigation", name="Steps").get_by_role("button", name=step).click()
        expect(self.page.locator("#step h2")).to_have_text(step)

    def press(self, name):
        self.page.get_by_role("button", name=name).click()
        self.saved()

    def enter(self, answers, row=None):
        """By label: text to type, an option to pick, or True for a box to tick."""
        scope = self.page.get_by_role("group", name=row, exact=True) if isinstance(row, str) else row
        for label, answer in answers.items():
            box = (scope or self.page).get_by_label(label, exact=answer is not True)
            if answer is True:
                box.check()
            elif box.evaluate("box => box.tagName") == "SELECT":
                box.select_option(label=answer)
            else:
                box.fill(str(answer))
                box.blur()
            self.saved()

    def rows(self, table, noun, rows):
        """Fill in the rows that there are, and add as many as are lacking."""
        found = self.page.locator(f"#{table}").get_by_role("group").and_(self.page.locator(".row"))
        for place, answers in enumerate(rows):
            if place == found.count():
                self.press(f"Add {noun}")
            self.enter(answers, found.nth(place))
