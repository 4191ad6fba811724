sources = files('control.c', 'grant_server.c', 'janitor.c', 'job.c', 'prepare.c', 'supervisor.c', 'wiring.c')
