"""The potentials, one to a file. `loading.py` lists them."""
