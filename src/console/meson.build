sources = files('console.c', 'terminal.c')
