"""Every algorithm, by the name that a definition gives."""

from app.engine.algorithms.ape import APE
from app.engine.algorithms.e_cape import E_CAPE
from app.engine.algorithms.ege import EGE_SH, EGE_SR
from app.engine.algorithms.game_cpsi import GAME_CPSI
from app.engine.algorithms.gege import GEGE, GEGE_FIXED_BUDGET
from app.engine.algorithms.mo_bai import MO_BAI
from app.engine.algorithms.psips import PSIPS
from app.engine.algorithms.racing import RACING
from app.engine.algorithms.uniform import UNIFORM
from app.engine.algorithms.weakest_link import WEAKEST_LINK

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
