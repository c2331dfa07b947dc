# Your own DFT, on any computer: MADE writes the inputs to OUT/pending, and waits for the outputs.
model: manual
fmax: 0.05
