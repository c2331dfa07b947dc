# The chalcogenide systems reported for a later version of the paper; its full list is not confirmed.
systems:
  - Cu-In-Se
  - Cu-Zn-Sn-S
