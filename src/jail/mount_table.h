/* A record of what is mounted where in a running jail. It points into no plan. */
#pragma once

#include "plan/layout.h"

typedef struct {
    char *path;
    char *description; /* from aj_mount_describe(); empty for a mask that only holds the place */
    /* It is held if aj_mount_can_be_renamed(). Otherwise this is -1. */
    int fd;
    gboolean is_link;
    gboolean can_move;        /* moving it away uncovers nothing */
    gboolean has_mount_below; /* it lies on another mount at the same path */
    /* The AjMounted that it has covered. NULL if what lies beneath it never had its masks. */
    GPtrArray *buried;
    char *special; /* its name in AJ_SPECIAL_FILES, or NULL */
} AjMounted;

/* `mount` is NULL for a mask that only holds the place. */
AjMounted *aj_mounted_new(const char *path, const AjMount *mount);
void aj_mounted_free(gpointer data);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjMounted, aj_mounted_free)

/* Whether it shows what `mount` should. Either may be NULL, for no mount. */
gboolean aj_mounted_is(const AjMounted *mounted, const AjMount *mount);

/*
 * Whether a revoke must find the mount after a rename of the directories between it and its
 * container. The jail can rename its own, and the user can rename the host's.
 */
gboolean aj_mount_can_be_renamed(const AjMount *mount);

/* A table maps each path to the AjMounted on top there, which it owns. */
GHashTable *aj_mount_table_new(void);
void aj_mount_table_add(GHashTable *table, AjMounted *mounted);

/* Takes `list`, which may be NULL. */
void aj_mount_table_add_all(GHashTable *table, GPtrArray *list);

/* Removes and returns all that lie strictly beneath `path`. */
GPtrArray *aj_mount_table_take_beneath(GHashTable *table, const char *path);

/* Returns every AjMounted, with the buried ones. They are borrowed. */
GPtrArray *aj_mount_table_list_all(GHashTable *table);

/* Opens a path in the jail, also if the jail has moved a mount above it. It follows no link. */
int aj_mount_table_open(GHashTable *table, int root, const char *path);
