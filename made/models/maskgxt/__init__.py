"""MaskGXT, the masked generative crystal transformer of Seong, Kim and Ahn (arXiv:2606.22866)."""
