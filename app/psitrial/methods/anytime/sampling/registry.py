"""Every algorithm, by the name that a definition gives."""

from psitrial.engine.sampling.uniform import UNIFORM
from psitrial.methods.anytime.sampling.ape import APE
from psitrial.methods.anytime.sampling.e_cape import E_CAPE
from psitrial.methods.anytime.sampling.ege import EGE_SH, EGE_SR
from psitrial.methods.anytime.sampling.game_cpsi import GAME_CPSI
from psitrial.methods.anytime.sampling.gege import GEGE, GEGE_FIXED_BUDGET
from psitrial.methods.anytime.sampling.mo_bai import MO_BAI
from psitrial.methods.anytime.sampling.psips import PSIPS
from psitrial.methods.anytime.sampling.racing import RACING
from psitrial.methods.anytime.sampling.weakest_link import WEAKEST_LINK

ALGORITHMS = {
    algorithm.name: algorithm
    for algorithm in (
        WEAKEST_LINK,
        UNIFORM,
        E_CAPE,
        APE,
        PSIPS,
        GAME_CPSI,
        MO_BAI,
        RACING,
        EGE_SR,
        EGE_SH,
        GEGE,
        GEGE_FIXED_BUDGET,
    )
}
