# Random allowed actions in made/Edit-v0: what an agent gets there without training.
type: untrained-edits
