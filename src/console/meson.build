sources = files('job.c', 'terminal.c')
