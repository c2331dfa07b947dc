# An agent that was trained on made/Edit-v0 picks which crystal to edit, and how. It uses no potential.
type: trained-edits
candidates: 256
