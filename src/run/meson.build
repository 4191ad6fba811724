sources = files('control.c', 'job.c', 'prepare.c', 'supervisor.c', 'wiring.c')
