"""Where steps run: local processes, a SLURM cluster, or a user's own executor."""
