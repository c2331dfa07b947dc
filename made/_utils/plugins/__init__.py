"""Users' own code: loading it by name, naming a Python object, and noticing that either has changed."""

from made._utils.plugins.loading import code_identity, construct, is_reference, load_object
from made._utils.plugins.source_files import imported_code, is_installed
