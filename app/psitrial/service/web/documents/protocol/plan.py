"""What a protocol is written from. It numbers its tables and references as they are first used."""

from dataclasses import dataclass, field

from psitrial.definition.definition import TrialDefinition
from psitrial.engine.parts import Design
from psitrial.reports.blocks import Block, Table, Text, WordyTable
from psitrial.service.web.design.figures import Figures

WORKS = {
    "berger": (
        "Berger RL. Multiparameter hypothesis testing and acceptance sampling. Technometrics 1982;24:295–300."
    ),
    "bretz": (
        "Bretz F, Pinheiro JC, Branson M. Combining multiple comparisons and modeling techniques in "
        "dose-response studies. Biometrics 2005;61:738–748."
    ),
    "brunner": (
        "Brunner E, Munzel U. The nonparametric Behrens–Fisher problem: asymptotic theory and a "
        "small-sample approximation. Biometrical Journal 2000;42:17–25."
    ),
    "bretz-seamless": (
        "Bretz F, Schmidli H, König F, Racine A, Maurer W. Confirmatory seamless phase II/III clinical "
        "trials with hypotheses selection at interim: general concepts. Biometrical Journal 2006;48:623–634."
    ),
    "dunnett": (
        "Dunnett CW. A multiple comparison procedure for comparing several treatments with a control. "
        "Journal of the American Statistical Association 1955;50:1096–1121."
    ),
    "farrington": (
        "Farrington CP, Manning G. Test statistics and sample size formulae for comparative binomial "
        "trials with null hypothesis of non-zero risk difference or non-unity relative risk. Statistics in "
        "Medicine 1990;9:1447–1454."
    ),
    "howard": (
        "Howard SR, Ramdas A, McAuliffe J, Sekhon J. Time-uniform, nonparametric, nonasymptotic "
        "confidence sequences. Annals of Statistics 2021;49:1055–1080."
    ),
    "ich": (
        "ICH E9(R1). Addendum on estimands and sensitivity analysis in clinical trials. International "
        "Council for Harmonisation, 2019."
    ),
    "kim": (
        "Kim K, DeMets DL. Design and analysis of group sequential tests based on the type I error spending "
        "rate function. Biometrika 1987;74:149–154."
    ),
    "kone": "Kone C. Efficient Multi-Objective Pure Exploration. Doctoral thesis, Université de Lille, 2025.",
    "lan": (
        "Lan KKG, DeMets DL. Discrete sequential boundaries for clinical trials. Biometrika 1983;70:659–663."
    ),
    "lehmacher": (
        "Lehmacher W, Wassmer G. Adaptive sample size calculations in group sequential trials. "
        "Biometrics 1999;55:1286–1290."
    ),
    "maurer": (
        "Maurer W, Bretz F. Multiple testing in group sequential trials using graphical approaches. "
        "Statistics in Biopharmaceutical Research 2013;5:311–320."
    ),
    "morris": (
        "Morris TP, White IR, Crowther MJ. Using simulation studies to evaluate statistical methods. "
        "Statistics in Medicine 2019;38:2074–2102."
    ),
    "pinheiro": (
        "Pinheiro J, Bornkamp B, Glimm E, Bretz F. Model-based dose finding under model uncertainty using "
        "general parametric models. Statistics in Medicine 2014;33:1646–1661."
    ),
    "pocock": (
        "Pocock SJ, Simon R. Sequential treatment assignment with balancing for prognostic factors in "
        "the controlled clinical trial. Biometrics 1975;31:103–115."
    ),
    "robbins": (
        "Robbins H. Statistical methods related to the law of the iterated logarithm. Annals of "
        "Mathematical Statistics 1970;41:1397–1409."
    ),
    "turner": (
        "Turner RJ, Ly A, Grünwald PD. Generic E-variables for exact sequential k-sample tests that allow "
        "for optional stopping. Journal of Statistical Planning and Inference 2024;230:106116."
    ),
    "venables": "Venables WN, Ripley BD. Modern Applied Statistics with S. 4th ed. New York: Springer; 2002.",
    "miettinen": (
        "Miettinen O, Nurminen M. Comparative analysis of two rates. Statistics in Medicine 1985;4:213–26."
    ),
    "royston": (
        "Royston P, Parmar MKB. Restricted mean survival time: an alternative to the hazard ratio for "
        "the design and analysis of randomized trials with a time-to-event outcome. BMC Medical Research "
        "Methodology 2013;13:152."
    ),
    "thall": (
        "Thall PF, Simon RM, Estey EH. Bayesian sequential monitoring designs for single-arm clinical "
        "trials with multiple outcomes. Statistics in Medicine 1995;14:357–379."
    ),
    "yuan": (
        "Yuan Y, Lin R, Li D, Nie L, Warren KE. Time-to-event Bayesian optimal interval design to "
        "accelerate phase I trials. Clinical Cancer Research 2018;24:4921–4930."
    ),
}


@dataclass
class Plan:
    definition: TrialDefinition
    design: Design
    figures: Figures
    cited: list[str] = field(default_factory=list)
    _tables: int = 0

    def cite(self, *works: str) -> str:
        self.cited += [work for work in works if work not in self.cited]
        return f"[{', '.join(str(self.cited.index(work) + 1) for work in works)}]"

    def table(self, caption: str, table: Table) -> list[Block]:
        """Without a column that has nothing to say."""
        self._tables += 1
        kept = [n for n in range(len(table.head)) if any(row[n] != "–" for row in table.rows)]
        head, rows = [table.head[n] for n in kept], [[row[n] for n in kept] for row in table.rows]
        worded = [place for place, n in enumerate(kept) if n in table.worded]
        return [Text(f"Table {self._tables}. {caption}", "strong"), WordyTable(head, rows, worded)]
