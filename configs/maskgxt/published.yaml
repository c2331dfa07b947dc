# The published size and recipe: about 248 million parameters, for a large GPU.
# Every key that is not here has its published value too.
width: 768
layers: 34
heads: 12
batch_size: 512
epochs: 3000
