"""The protocol's section on the test for trend and the modelling of the dose response."""

from psitrial.definition.dose_response import doses_of, shape_text, shapes_of, target_text
from psitrial.definition.phrases import number
from psitrial.methods.staged.trend import planned_test
from psitrial.reports.blocks import Block, Section, Table, Text
from psitrial.service.web.documents.protocol.plan import Plan

_TITLE = "Dose response"
_DOSES_ACROSS = 8


def dose_response(plan: Plan) -> Section:
    definition = plan.definition
    if (given := definition.dose_response) is None:
        return Section(_TITLE, [])
    test = (
        f"The analysis is MCP-Mod {plan.cite('bretz', 'pinheiro')}. The null hypothesis is that"
        f" {given.endpoint} is the same at every dose and on the control. In each stage, all the open arms"
        " are fitted together,"
        " and each candidate shape is tested by its optimal contrast. The stage's p-value is that of the best"
        " shape, adjusted for their number by the multivariate t distribution. A shape must pass a guard too:"
        " Welch's test with a correction for skewness for a measurement or a count, and otherwise a score"
        " test."
    )
    blocks: list[Block] = [Text(test)]
    doses = doses_of(definition)
    order = sorted(range(len(doses)), key=doses.__getitem__)
    contrasts = planned_test(plan.design).contrasts[:, order]
    rows = [
        [shape_text(shape), *(f"{round(c, 3) + 0.0:.3f}" for c in contrast / (contrast @ contrast) ** 0.5)]
        for shape, contrast in zip(shapes_of(definition), contrasts, strict=True)
    ]
    for first in range(0, len(order), _DOSES_ACROSS):
        head = ["Shape", *(f"Dose {number(doses[arm], 6)}" for arm in order[first : first + _DOSES_ACROSS])]
        table = Table(head, [[row[0], *row[1 + first : first + len(head)]] for row in rows])
        caption = " (continued)" if first else ", if the arms have their planned sizes and one variance"
        blocks += plan.table(f"The candidate shapes and their optimal contrasts{caption}", table)
    model = (
        "Each shape's model is then fitted to the arms' estimates by generalised least squares, and the"
        " models are averaged with Akaike's weights. A fit that does not converge is left out, and reported."
    )
    if target := target_text(definition):
        model += f" The target dose is the least that, on the averaged curve, {target}."
    model += " These estimates and their 95% bootstrap intervals are descriptive."
    return Section(_TITLE, [*blocks, Text(model)])
