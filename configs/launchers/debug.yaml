# Everything in the command's own process, where breakpoint() works. Nothing is isolated or limited.
name: debug
