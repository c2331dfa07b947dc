# SLURM jobs, through submitit. Needs the slurm extra and a shared disk.
name: slurm
