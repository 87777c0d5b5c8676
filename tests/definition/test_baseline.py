import pytest

from psitrial.definition.checks import parse_definition
from psitrial.definition.translate import translate
from psitrial.definition.warnings import design_warnings
from psitrial.errors import Invalid
from tests.builders import binary, design_of, document, example, normal

EXAMPLE = example("dose-ranging-stratified")
AGE, SEX = {"name": "age", "type": "number"}, {"name": "sex", "levels": ["f", "m"]}


def trial(adjust_for=(), endpoint=normal, **fields):
    endpoints = [endpoint("fev1", adjust_for=list(adjust_for))]
    return example("dose-ranging") | {"covariates": [AGE, SEX], "endpoints": endpoints} | fields


def warnings_of(document):
    definition = parse_definition(document)
    return " ".join(design_warnings(definition, translate(definition)))


@pytest.mark.parametrize(
    ("document", "field", "words"),
    [
        (trial(covariates=[{"name": "sex", "levels": ["f"]}]), "covariates[0].levels", "never vary"),
        (trial(covariates=[{"name": "sex", "levels": ["f", "F"]}]), "covariates[0].levels", "twice"),
        (trial(covariates=[{"name": "age"}]), "covariates[0].levels", "'number'"),
        (trial(covariates=[AGE | {"levels": ["a", "b"]}]), "covariates[0].levels", "a number has none"),
        (trial(covariates=[SEX | {"log": True}]), "covariates[0].log", "only to a number"),
        (trial(covariates=[AGE | {"name": "FEV1"}]), "covariates[0].name", "an endpoint"),
        (trial(covariates=[AGE, AGE]), "covariates[1].name", "a covariate"),
        (trial(covariates=[AGE | {"name": "site"}]), "covariates[0].name", "built in"),
        (trial(strata=["age"]), "strata[0]", "a category"),
        (trial(strata=["sex", "sex"]), "strata[1]", "twice"),
        (trial(strata=["centre"]), "strata[0]", "'site'"),
        (trial(["weight"]), "endpoints[0].adjust_for[0]", "`covariates`"),
        (trial(randomisation="minimisation"), "randomisation", "`strata`"),
        (document(strata=["site"], stopping="mixture"), "strata", "'concurrent', or 'staged'"),
        (
            document(strata=["site"], stopping="published", algorithm="ape"),
            "strata",
            "'concurrent', or 'staged'",
        ),
        (document(strata=["site"], algorithm="ege-sr"), "strata", "the algorithm 'weakest-link'"),
        (document(strata=["site"], randomisation="minimisation"), "randomisation", "'staged'"),
        (
            document(endpoints=[normal("x", adjust_for=["site"])], stopping="mixture"),
            "endpoints[0].adjust_for",
            "'concurrent'",
        ),
        (document(endpoints=[binary("x", adjust_for=["site"])]), "endpoints[0].adjust_for", "'staged'"),
    ],
)
def test_a_wrong_definition_is_told_what_would_work(document, field, words):
    with pytest.raises(Invalid) as refusal:
        parse_definition(document)
    (fault,) = refusal.value.faults
    assert (fault.field, words in fault.message) == (field, True)


@pytest.mark.parametrize(
    ("document", "guarantee"),
    [
        (trial(), "proven"),
        (trial(["age"]), "proven"),
        (trial(["age", "sex"], strata=["sex"]), "proven"),
        (trial(["sex"], strata=["sex"], randomisation="minimisation"), "proven"),
        (trial(["sex"], strata=["sex", "site"]), "large-sample"),
        (trial(strata=["sex"]), "large-sample"),
        (trial(["sex"], strata=["sex"], constraints=[{"endpoint": "fev1", "at_least": 0}]), "large-sample"),
        (trial(endpoint=binary), "proven"),
        (trial(endpoint=binary, strata=["sex"]), "large-sample"),
        (trial(["age"], endpoint=binary), "large-sample"),
    ],
)
def test_only_ancova_on_every_stratum_is_proven_in_a_stratified_trial(document, guarantee):
    assert design_of(document).rule.guarantee == guarantee


def test_more_strata_than_the_trial_can_fill_draw_a_warning():
    region = {"name": "region", "levels": [str(number) for number in range(20)]}
    crowded = trial(covariates=[SEX, region], strata=["sex", "region"], randomisation="blocks")
    assert "more strata (40) than the trial can fill" in warnings_of(crowded)
    assert "can fill" not in warnings_of(crowded | {"randomisation": "minimisation"})
    assert "can fill" not in warnings_of(trial(strata=["sex"], randomisation="blocks"))
    by_site = trial(covariates=[region], strata=["region", "site"], randomisation="blocks")
    assert "With more than 1 site there" in warnings_of(by_site)


def test_more_terms_than_a_stage_can_bear_draw_a_warning():
    assert "takes 4 terms" in warnings_of(trial(["age", "sex"], looks=[9, 30]))
    assert "terms" not in warnings_of(trial(["age", "sex"], looks=[10, 30]))
    assert "allows for 9 sites at most" in warnings_of(EXAMPLE)
