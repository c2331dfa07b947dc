# Our best: it breeds what worked, corrects SevenNet-0 from each answer, and submits the likeliest discovery.
type: active-search
generators: [template, maskgxt]
filters: [unique]
