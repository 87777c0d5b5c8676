from psitrial.definition.catalogue import catalogue
from tests.conftest import ROOT


def listed(names):
    return ", ".join(f"`{name}`" for name in names) or "–"


def support_table():
    rows = [["Algorithm", "Source", "Goals", "Constraints", "Proven rules", "Other rules"], ["---"] * 6]
    for entry in catalogue():
        proven = [rule.name for rule in entry.stopping if rule.guarantee == "proven"]
        others = [rule.name for rule in entry.stopping if rule.name not in proven]
        constraints = "yes" if entry.constraints else "no"
        rows.append(
            [
                listed([entry.name]),
                entry.source,
                listed(entry.goals),
                constraints,
                listed(proven),
                listed(others),
            ]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def test_the_table_in_the_docs_is_the_registry():
    page = (ROOT / "docs" / "algorithms.md").read_text(encoding="utf-8")
    assert f"\n\n{support_table()}\n\n" in page, f"put this in docs/algorithms.md:\n\n{support_table()}"
