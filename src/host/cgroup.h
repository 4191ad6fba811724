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

/* Chooses the site with the most of `needed`, and our own cgroup in a tie. Changes nothing. */
AjCgroupSite aj_cgroup_choose_site(AjControllers needed);

AjCgroup *aj_cgroup_new(AjCgroupSite site, const char *run, GError **error);
/* Removes the cgroup, which must be empty, and with it any eBPF programs. */
void aj_cgroup_free(AjCgroup *cgroup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjCgroup, aj_cgroup_free)

/* Replaces the cgroup with a new one, which has no eBPF programs attached. */
gboolean aj_cgroup_renew(AjCgroup *cgroup, GError **error);

gboolean aj_cgroup_write(const AjCgroup *cgroup, const char *file, GError **error,
                         const char *format, ...) G_GNUC_PRINTF(4, 5);

/* The number after `key` in a file of the cgroup, or the first if `key` is NULL. 0 if missing. */
gint64 aj_cgroup_read(const AjCgroup *cgroup, const char *file, const char *key);

/* Stops or continues all its processes at once, unseen by them. Waits a moment for a stop. */
gboolean aj_cgroup_freeze(const AjCgroup *cgroup, gboolean frozen);

/* Removes the cgroups that killed runs have left beneath this process's cgroup. */
void aj_cgroup_sweep(void);
