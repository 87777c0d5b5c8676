"""What a certificate adds under planned looks: each test's path, and the adjusted figures."""

import math

from psitrial.certificates.documents.tests import PlannedTest, TestStep
from psitrial.definition.definition import TrialDefinition
from psitrial.definition.wording import claim_text, quantities
from psitrial.engine.claims.evidence import Evidence
from psitrial.engine.claims.inference import Inference
from psitrial.engine.problem import NOBODY
from psitrial.methods.staged.evidence import StagedEvidence
from psitrial.methods.staged.inference import StagedInference
from psitrial.methods.staged.multiplicity import procedure_of


def staged_inference(evidence: Evidence) -> Inference | None:
    return StagedInference(evidence) if isinstance(evidence, StagedEvidence) else None


def procedure_used(evidence: Evidence) -> str | None:
    """The name of a screen's multiplicity procedure, whether it was given or is the default."""
    if isinstance(evidence, StagedEvidence) and evidence.problem.comparison.alone:
        return procedure_of(evidence.design).name if len(evidence.problem.constrained) else None
    return None


def planned_tests(definition: TrialDefinition, evidence: Evidence) -> list[PlannedTest]:
    """Those that an arm must pass to be selected."""
    if not isinstance(evidence, StagedEvidence):
        return []
    names, measures, tests = definition.arm_names, quantities(definition), []
    for claim, planned in evidence.planned.items():
        if planned.purpose == "meets" or (planned.purpose == "leads" and planned.looser is None):
            versus, quantity = None if claim.other == NOBODY else names[claim.other], measures[claim.measure]
            before = evidence.design.schedule.stages_before(claim.arm)
            steps = [
                TestStep(look=before + look, z=z, boundary=boundary if math.isfinite(boundary) else None)
                for look, z, boundary, _ in evidence.steps(claim)
            ]
            tests.append(
                PlannedTest(
                    arm=names[claim.arm],
                    versus=versus,
                    endpoint=quantity.name,
                    constraint=planned.constraint,
                    words=claim_text(claim, quantity, versus or ""),
                    test=planned.method,
                    level=evidence.levels(claim)[0],
                    shown_at=evidence.shown_at(claim),
                    steps=steps,
                )
            )
    return tests
