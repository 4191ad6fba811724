sources = files('access.c', 'grants.c', 'suggestions.c', 'warnings.c')
