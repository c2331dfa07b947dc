# The paper's tight study: the same 30 systems, with stability judged at 0.01 eV/atom.
task: intermetallics
tolerance: 0.01
