/* A jail's cgroup (version 2): under the user's own, or in a scope that systemd delegates. */
#pragma once

#include <glib.h>

typedef enum {
    AJ_CONTROLLER_MEMORY = 1 << 0,
    AJ_CONTROLLER_CPU = 1 << 1,
    AJ_CONTROLLER_PIDS = 1 << 2,
} AjControllers;

/* Where a cgroup would be made. */
typedef struct {
    enum {
        AJ_CGROUP_NOWHERE,
        AJ_CGROUP_HERE,
        AJ_CGROUP_IN_SCOPE,
    } place;
    AjControllers controllers;
} AjCgroupSite;

typedef struct {
    int fd;
    AjControllers controllers;
    int parent;
    int lock;
    char *name;
} AjCgroup;

/* The cheapest place that has the most of `needed`. This changes nothing. */
AjCgroupSite aj_cgroup_survey(AjControllers needed);

AjCgroup *aj_cgroup_new(AjCgroupSite site, const char *run, GError **error);
/* It must be empty again. Its eBPF programs go with it. */
void aj_cgroup_free(AjCgroup *cgroup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjCgroup, aj_cgroup_free)

/* Replaces it with a fresh one, to be rid of whatever was attached. */
gboolean aj_cgroup_renew(AjCgroup *cgroup, GError **error);

gboolean aj_cgroup_write(const AjCgroup *cgroup, const char *file, GError **error,
                         const char *format, ...) G_GNUC_PRINTF(4, 5);

/* The number after `key` in one of its files, or with a NULL key the first. 0 if there is none. */
gint64 aj_cgroup_read(const AjCgroup *cgroup, const char *file, const char *key);

/* Removes those that killed runs have left beneath this process's own. */
void aj_cgroup_sweep(void);
