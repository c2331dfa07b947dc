# Worker processes on this computer.
name: local
