sources = files('control.c', 'janitor.c', 'job.c', 'prepare.c', 'supervisor.c', 'wiring.c')
