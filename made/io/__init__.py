"""Reading structure files, data sets and lists of systems."""

from made.io.datasets import Dataset, open_dataset
from made.io.library import Library, Listing, open_library
from made.io.system_lists import paper_metals, parse_systems, shuffled_systems
