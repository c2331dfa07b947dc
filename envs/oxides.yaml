# The oxide system reported for a later version of the paper; its full list is not confirmed.
systems:
  - Bi-Fe-O
