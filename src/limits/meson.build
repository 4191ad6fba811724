sources = files('watchdog.c')
