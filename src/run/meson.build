sources = files('control.c', 'prepare.c', 'supervisor.c', 'wiring.c')
