"""Whatever points into the manual must find its page and its heading."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def exists(page, anchor):
    if not (page.exists() and anchor):
        return page.exists()
    headings = re.findall(r"^#+ (.+)$", page.read_text("utf-8"), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_link_between_pages_leads_somewhere():
    links = [
        (page, target, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8"))
    ]
    assert len(links) > 100
    assert [
        (page.name, target, anchor)
        for page, target, anchor in links
        if not exists(page.parent / target if target else page, anchor)
    ] == []


def test_every_page_that_the_code_cites_is_there():
    files = [*ROOT.glob("app/**/*.py"), *ROOT.glob("app/**/*.html"), *ROOT.glob("benchmarks/*.py")]
    source = "".join(path.read_text("utf-8") for path in files)
    cited = set(re.findall(r"(docs/[\w-]+\.md)#?([\w-]*)", source))
    assert cited
    assert [(page, anchor) for page, anchor in cited if not exists(ROOT / page, anchor)] == []
