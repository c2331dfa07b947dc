"""CrySPY's evolutionary search of a hull (EA-vc) as a policy. It needs `pip install csp-cryspy==1.5.0`.

    made run frontier-v2 'policies=[{name: cryspy, type: ./benchmarks/cryspy_peer.py:CrySPY}]' out=results/cryspy

CrySPY makes every structure, works out the hull, and selects parents and elites. This file stands in for its job queue.
"""

import configparser
import contextlib
import copy
import logging
import tempfile
from pathlib import Path

import numpy as np
from cryspy.EA.calc_ef import calc_ef
from cryspy.EA.ea_next_gen import next_gen_EA
from cryspy.EA.gen_struc_EA import substitution
from cryspy.IO import pkl_data
from cryspy.job.ctrl_job import regist_opt
from cryspy.RS.rs_gen import gen_random_batch
from cryspy.start import cryspy_init
from cryspy.util.struc_util import get_nat, sort_by_atype

# As in the EA-vc tutorials of CrySPY's manual, for Cu-Au and Cu-Ag-Au.
POPULATION = {"n_pop": 20, "n_crsov": 5, "n_perm": 2, "n_strain": 2, "n_rand": 2, "n_add": 3, "n_elim": 3, "n_subs": 3}
SELECTION = {"n_elite": 2, "n_fittest": 10, "slct_func": "TNM", "t_size": 2}
SUBS_MAX = 3  # its default
RANDOM_ATOMS = 24  # at most, shared among the elements: the tutorial's 8 of each in a ternary

logging.getLogger("cryspy").setLevel(logging.ERROR)  # it warns of every cell that it draws again


def bounded_product(*ranges, most=SUBS_MAX):
    """`itertools.product` of ranges from 0, without the tuples whose sum is over `most`."""
    if not ranges:
        return [()]
    firsts = ranges[0][: most + 1]
    return [(first, *rest) for first in firsts for rest in bounded_product(*ranges[1:], most=most - first)]


# CrySPY lists up to 4^20 substitutions of a quinary parent, and keeps those of few atoms. This gives it the same list.
substitution.product = bounded_product


class CrySPY:
    """A structure that is over the run's `max_atoms` or under `least_elements` is skipped, and costs no query.

    Args:
        ul_nat: The most atoms of each element in a parent or a child. CrySPY cannot limit their sum.
        least_elements: The tracks hide only compounds of three or more, and CrySPY cannot be told that.
    """

    trained_on = ""

    def __init__(self, ul_nat=12, least_elements=3):
        self.ul_nat = ul_nat
        self.least_elements = least_elements
        self.search = None

    def propose(self, state):
        least_elements = min(self.least_elements, len(state.elements))
        while True:
            self.search = self.search or Search(state, self.ul_nat)
            while self.search.queue:
                number = self.search.queue.pop(0)
                structure = self.search.initial[number]
                if len(structure) <= state.max_atoms and structure.n_elems >= least_elements:
                    self.search.steps[number] = state.step
                    return structure.copy()
            try:
                self.search.next_generation(state)
            except SystemExit:  # how CrySPY stops when an operator has no parent that suits it
                state.notes["CrySPY started again"] += 1
                self.search = None


class Search:
    """One run of CrySPY, in a folder of its own.

    The known crystals and any earlier answers join its random first generation as finished jobs. So they are in its
    hull, and can be parents and elites.
    """

    def __init__(self, state, ul_nat):
        self.folder = tempfile.TemporaryDirectory(prefix="cryspy-")
        self.steps = {}  # the query of each structure ID
        with contextlib.chdir(self.folder.name):
            write_input(state)
            cryspy_init.initialize()
            self.input = pkl_data.load_input()
            self.initial, self.relaxed = pkl_data.load_init_struc(), pkl_data.load_opt_struc()
            self.results, self.counts = pkl_data.load_rslt(), pkl_data.load_nat_data()
            self.generation, self.ids = pkl_data.load_gen(), pkl_data.load_id_queueing()
            for each in (*state.known, *state.queries):
                if each.energy_per_atom is not None:
                    number = len(self.initial)
                    self.initial[number] = each.structure
                    self.register(number, each)
        self.queue = list(self.ids)
        self.rng = np.random.default_rng(self.input.seed)
        # Random cells keep their own, lower limits: most would be skipped otherwise, and are slow to make.
        self.breeding = copy.copy(self.input)
        self.breeding.ul_nat = (ul_nat,) * len(state.elements)
        self.breeding.n_pop, self.breeding.n_rand = self.input.n_pop - self.input.n_rand, 0

    def next_generation(self, state):
        """A structure that was skipped, failed or has no answer yet is to CrySPY a job that failed."""
        answers = {query.step: query for query in state.queries if query.energy_per_atom is not None}
        with contextlib.chdir(self.folder.name):
            for number in self.ids:
                self.register(number, answers.get(self.steps.get(number)))
            data = self.initial, self.relaxed, self.results, self.counts
            next_gen_EA(self.breeding, self.generation, True, *data, rng=self.rng)
            random = gen_random_batch(self.input, self.input.n_rand, len(self.initial), None, mpi_rank=0, mpi_size=1)
            self.initial |= random
            self.generation, self.ids = pkl_data.load_gen(), [*pkl_data.load_id_queueing(), *random]
        self.queue = list(self.ids)

    def register(self, number, result):
        elements = self.input.atype
        structure = sort_by_atype(result.structure, elements) if result else None
        energy = result.energy_per_atom if result else np.nan
        counts = self.counts[number] = get_nat(structure or self.initial[number], elements)
        formation_energy = calc_ef(energy, counts, self.input.ref_energies)
        data = self.initial, self.relaxed, self.results
        job = {"opt_struc": structure, "energy": energy, "magmom": np.nan, "check_opt": "done" if result else "skip"}
        regist_opt(self.input, number, *data, **job, ef=formation_energy, nat=counts, gen=self.generation)


def write_input(state):
    count = len(state.elements)
    limits = {"ll_nat": words([0] * count), "ul_nat": words([RANDOM_ATOMS // count] * count)}
    ends = state.hull.energy_at(np.eye(count))
    no_output = {"rslt_out": "off", "backup_interval": 0, "energy_output_interval": 0}
    sections = {
        "basic": {"algo": "EA-vc", "calc_code": "ASE", "nstage": 1, "njob": 1, "jobcmd": "", "jobfile": ""},
        "structure": {"atype": words(state.elements)} | limits,
        "ASE": {"ase_python": ""},
        "EA": POPULATION | SELECTION | {"subs_max": SUBS_MAX, "ref_energies": words(ends)},
        "option": {"seed": state.rng.integers(2**32)} | no_output,
    }
    parser = configparser.ConfigParser()
    parser.read_dict(sections)
    with Path("cryspy.in").open("w") as file:
        parser.write(file)


def words(values):
    return " ".join(map(str, values))
