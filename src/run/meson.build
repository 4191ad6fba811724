sources = files('control.c', 'supervisor.c')
