"""Planned looks with error spending. docs/staged.md has the proofs.

To follow a look, begin with `look.weigh`:

- `plan` lists the claims that a design may make, with their tests and levels.
- `data` holds the participants by stage, and fits each stage to give `Estimates`.
- `claim_tests` gives each claim its `sequential` test: `exact` for counts, or else `inverse_normal`.
- `guards` gives `inverse_normal` each stage's z: the lesser of its fit's and a guard's.
- `multiplicity` says how a screen's arms share δ. Under Dunnett's, `closed_test` takes over their tests,
  with each stage's scores from `joint_stage` and the multivariate t from `dunnett`.
- `trend` tests for a dose response, and `dose_curves` then models it.
- `evidence` is the outcome, and `rule` then closes the arms that are dominated or futile.
- `keep` ranks the candidates, at a look after which only some of them go on.
- `inference` gives the p-values, intervals and estimates that allow for the design, with `conditional` for an
  arm that was kept.
"""
