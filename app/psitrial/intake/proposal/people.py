"""Who is in a file: the columns of their ids, the rows of those who were randomised, and their arms."""

from collections.abc import Collection

from psitrial import limits
from psitrial.definition.fields import folded
from psitrial.errors import quoted, some_of
from psitrial.intake.formats import redcap
from psitrial.intake.meaning.layout import Layout
from psitrial.intake.proposal import codes, names
from psitrial.intake.proposal.draft import Draft, one_or_more


def choose_ids(draft: Draft, known: Collection[str]) -> None:
    """The column that names most of the trial's participants, with the site if ids restart at each."""
    if not (candidates := draft.ids_to_choose_from):
        return
    choices = [[column] for column in candidates]
    choices += [[site, column] for site in draft.called(names.SITES) for column in candidates]
    found = [set(zip(*map(draft.cells, choice), strict=True)) for choice in choices]
    found = [{parts for parts in each if all(parts)} for each in found]
    matched = [sum("-".join(parts) in known for parts in each) for each in found]
    best = matched.index(max(matched))
    if not any(matched):
        # SDTM's STUDYID names the study, where REDCap's study_id names the participant.
        best = next((at for at in range(len(candidates)) if len(found[at]) > 1), 0)
        for at, choice in enumerate(choices):
            if choice[1:] == choices[best] and len(found[at]) > len(found[best]):
                draft.guesses.append(f"ids restart at each {quoted(choice[0])}, so the two are joined")
                best = at
                break
        if not draft.called(names.IDS):
            draft.guesses.append(f"the first column, {quoted(candidates[0])}, is taken for the ids")
        chosen = choices[best][-1]
        others = [
            each for each, ids in zip(candidates, found, strict=False) if len(ids) > 1 and each != chosen
        ]
        if others and names.squeezed(chosen) not in names.SURE_IDS:
            draft.guesses.append(f"{quoted(chosen)} is taken for the ids, rather than {some_of(others)}")
    draft.document["participant"] = choices[best] if len(choices[best]) > 1 else choices[best][0]
    if folded(choices[best][0]) == "participant" and len(choices[best]) == 1:
        del draft.document["participant"]


def choose_rows(draft: Draft) -> None:
    everything = range(len(draft.table.rows))
    for column in draft.called(names.RANDOMISED)[: "where" not in draft.document]:
        found = draft.codes(column, everything)
        yes = [code for code in found if folded(code) in ("y", "yes", "1")]
        no = [code for code in found if folded(code) in ("n", "no", "0")]
        # REDCap has the flag on one of a participant's rows, and blanks on the rest.
        if no and "" in found:
            draft.document["where"] = {column: {"not": one_or_more(no)}}
        elif yes and len(yes) < len(found) and redcap.EVENT not in draft.table.columns:
            draft.document["where"] = {column: one_or_more(yes)}


def choose_arm(draft: Draft) -> None:
    if "arm" in draft.document:
        return
    arms, places = draft.sample.definition.arm_names, Layout(draft.table, draft.mapping).places
    options = []
    for column in draft.called(names.ARMS):
        found = [code for code in draft.codes(column, places) if code]
        outside = [code for code in found if codes.NOT_RANDOMISED.fullmatch(folded(code))]
        inside = [code for code in found if code not in outside]
        if 0 < len(inside) <= limits.ARMS:
            labels = codes.arm_labels(inside, draft.table.decodes.get(folded(column), {}), arms)
            options.append((column, labels, outside, len(inside)))
    if not options:
        return
    column, labels, outside, inside_count = min(
        options, key=lambda each: (None in each[1].values(), bool(each[1]))
    )
    if unknown := [code for code, arm in labels.items() if arm is None]:
        is_needed = draft.sample.definition.allocation == "external" and inside_count > 1
        if not (is_needed or folded(column) == "arm"):
            return
        draft.guesses.append(f"say which arm each code in {quoted(column)} is: {some_of(unknown)}")
    labels = {code: arm for code, arm in labels.items() if arm}
    draft.guesses += [f"{quoted(code)} is taken for arm {quoted(arm or '')}" for code, arm in labels.items()]
    if labels or folded(column) != "arm":
        draft.document["arm"] = {"column": column, "labels": labels}
    if outside:
        draft.document["where"] = {column: {"not": one_or_more(outside)}} | draft.document.get("where", {})
