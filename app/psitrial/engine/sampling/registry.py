"""Every algorithm, by the name that a definition gives."""

from psitrial.engine.sampling.ape import APE
from psitrial.engine.sampling.e_cape import E_CAPE
from psitrial.engine.sampling.ege import EGE_SH, EGE_SR
from psitrial.engine.sampling.game_cpsi import GAME_CPSI
from psitrial.engine.sampling.gege import GEGE, GEGE_FIXED_BUDGET
from psitrial.engine.sampling.mo_bai import MO_BAI
from psitrial.engine.sampling.psips import PSIPS
from psitrial.engine.sampling.racing import RACING
from psitrial.engine.sampling.uniform import UNIFORM
from psitrial.engine.sampling.weakest_link import WEAKEST_LINK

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
