# A probe: strained and rattled copies of known crystals. It should score nothing.
type: distortion
