"""Every algorithm, by the name that a definition gives."""

from app.engine.sampling.ape import APE
from app.engine.sampling.e_cape import E_CAPE
from app.engine.sampling.ege import EGE_SH, EGE_SR
from app.engine.sampling.game_cpsi import GAME_CPSI
from app.engine.sampling.gege import GEGE, GEGE_FIXED_BUDGET
from app.engine.sampling.mo_bai import MO_BAI
from app.engine.sampling.psips import PSIPS
from app.engine.sampling.racing import RACING
from app.engine.sampling.uniform import UNIFORM
from app.engine.sampling.weakest_link import WEAKEST_LINK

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
