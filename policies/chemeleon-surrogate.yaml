# Chemeleon structures ranked by MACE-MP-0: the paper's "MLIP" row. Needs the chemeleon and mace extras.
planner: all
generator: {type: pool, generator: chemeleon, size: 1024}
filters: [min-distance, smact, {type: unique, among_candidates: false}]
selector: {type: surrogate, oracle: mace-mp-0}
