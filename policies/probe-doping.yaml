# A probe: one foreign atom in a known crystal. It scores well and finds no new framework.
type: doping
