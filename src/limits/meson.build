sources = files('cgroup_events.c', 'jail_cgroup.c', 'poller.c', 'victim.c', 'watchdog.c')
