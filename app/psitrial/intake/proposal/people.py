"""Who is in a file: the columns of their ids, the rows of those who were randomised, and their arms."""

from collections.abc import Collection

from psitrial.definition.fields import folded
from psitrial.errors import quoted, some_of
from psitrial.intake.formats import redcap
from psitrial.intake.meaning.cells import MISSING
from psitrial.intake.proposal import codes, names
from psitrial.intake.proposal.draft import Document, Draft, one_or_more


def choose_ids(draft: Draft, known: Collection[str]) -> None:
    """What names the trial's own participants or, failing that, has a standard's or a usual name."""
    usual, sites = draft.usual_ids or list(draft.columns), draft.called(names.SITES)
    choices = [[column] for column in draft.columns] + [[site, each] for each in usual for site in sites]
    columns = {" + ".join(each): each for each in choices if known or each[-1] in usual}
    ids = {name: list(filter(None, dict.fromkeys(draft.ids_by(each)))) for name, each in columns.items()}
    named = [name for name in ids if any(each in known for each in ids[name])]
    found = [name for name in named if columns[name][-1] in usual] or ([] if draft.usual_ids else named)
    if not found:
        standard = {*map(folded, draft.called(names.STANDARD_IDS)), draft.table.record}
        # SDTM's STUDYID names the study, where REDCap's study_id names the participant.
        varying = [each for each in usual if len(ids[each]) > 1] or usual
        for column in [each for each in varying if folded(each) in standard] or varying:
            joined = [f"{site} + {column}" for site in sites]
            found += [name for name in joined if len(ids[name]) > len(ids[column])] or [column]
    options = {name: {f"no. {at}": each for at, each in enumerate(ids[name], 1)} for name in found}
    text, is_sure = "Which column has the participants' ids?", bool(draft.usual_ids or named)
    chosen = columns[draft.choose("participant", text, options, sure=is_sure) or ""]
    if len(chosen) > 1 and not named:
        draft.guesses.append(f"ids restart at each {quoted(chosen[0])}, so the two are joined")
    if list(map(folded, chosen)) != ["participant"]:
        draft.document["participant"] = one_or_more(chosen)


def choose_rows(draft: Draft) -> None:
    for column in draft.called(names.RANDOMISED):
        found, has_blank = draft.codes(column, draft.everything), "" in draft.cells(column)
        yes = [code for code in found if folded(code) in ("y", "yes", "1")]
        no = [code for code in found if folded(code) in ("n", "no", "0")]
        # REDCap has the flag on one of a participant's rows, and blanks on the rest.
        if no and has_blank:
            draft.document.setdefault("where", {})[column] = {"not": one_or_more(no)}
        elif yes and (has_blank or yes != found) and redcap.EVENT not in draft.table.columns:
            draft.document.setdefault("where", {})[column] = one_or_more(yes)


def choose_arm(draft: Draft) -> None:
    """Any column that holds the arms' names would do, and so would one that is named like an arm's."""
    arms, usual, flags = draft.definition.arm_names, draft.called(names.ARMS), draft.called(names.RANDOMISED)
    sources, outside, unknown = dict[str, Document](), {}, {}
    for column in draft.columns:
        found = draft.codes(column, draft.layout.places)
        outside[column] = [code for code in found if codes.NOT_RANDOMISED.fullmatch(folded(code))]
        inside = [c for c in found if c not in outside[column] and not MISSING.fullmatch(folded(c))]
        if not 0 < len(inside) <= 2 * len(arms) or column in flags:
            continue
        labels = codes.arm_labels(inside, draft.table.decodes.get(folded(column), {}), arms)
        unknown[column] = [code for code, arm in labels.items() if arm is None]
        is_needed = folded(column) == "arm" or (draft.definition.allocation == "external" and len(inside) > 1)
        if (is_needed or not unknown[column]) if column in usual else len(labels) < len(inside):
            sources[column] = {"column": column, "labels": {code: arm for code, arm in labels.items() if arm}}
    treated = set(draft.called(names.AS_TREATED))
    planned = [each for each in draft.called(names.PLANNED_ARMS) if each in sources]
    plain = [each for each in sources if not (unknown[each] or sources[each]["labels"] or each in treated)]
    # The same groups under other codes, such as ARMCD's, are no second choice.
    groups = [_groups(draft, each) for each in plain]
    others = [each for each in sources if each not in plain and _groups(draft, each) not in groups]
    # SDTM's ARM is the planned one, and its ACTARM the one that was given.
    found = planned or [each for each in plain + others if "ARM" not in plain or "ACTARM" not in each]
    randomised = [each for each in found if each in draft.called(names.AS_RANDOMISED)]
    source = draft.pick(
        "arm",
        "Which column has the arm that each participant was randomised to?",
        {each: sources[each] for each in randomised + found},
        sure=bool(randomised),
        or_none=not draft.called("arm"),
    )
    if source is None:
        return
    column = source["column"]
    if unknown[column]:
        draft.guesses.append(f"say which arm each code in {quoted(column)} is: {some_of(unknown[column])}")
    for code, arm in source["labels"].items():
        draft.guesses.append(f"{quoted(code)} is taken for arm {quoted(arm)}")
    if source["labels"] or folded(column) != "arm":
        draft.document["arm"] = source
    if outside[column]:
        draft.document.setdefault("where", {}).setdefault(column, {"not": one_or_more(outside[column])})


def _groups(draft: Draft, column: str) -> set[frozenset[str]]:
    members: dict[str, set[str]] = {}
    for who, code in draft.values({"column": column}).items():
        members.setdefault(code, set()).add(who)
    return set(map(frozenset, members.values()))
