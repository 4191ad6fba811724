/*
 * Checks git directories and protected paths for what a jail has left there, and treats each find
 * as git/control_files.c says. A file counts as the jail's if its ctime falls within a run, at
 * a time when the jail is not known to have slept.
 */
#pragma once

#include <sys/stat.h>

#include "guard/user_edits.h"

typedef struct {
    /* `what` is the rest of a sentence whose subject is `path`. */
    void (*tell)(const char *path, const char *what, gpointer data);
    /* Called when something harmful could not be moved to quarantine. May be NULL. */
    void (*fail)(const GError *error, gpointer data);
    gpointer data;
} AjReportFunc;

typedef struct AjInspector AjInspector;

AjInspector *aj_inspector_new(const AjStore *store, const AjInventory *inventory,
                              AjReportFunc report);
void aj_inspector_free(AjInspector *inspector);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjInspector, aj_inspector_free)

/* From now on, a change that `edits` covers is the user's. */
void aj_inspector_use_edits(AjInspector *inspector, AjUserEdits *edits);

/*
 * From now on, a repository that the jail has made keeps its hooks and settings until a program
 * outside uses it: see head_leases.h. `jail` is the pid of init.
 */
void aj_inspector_begin_leases(AjInspector *inspector, pid_t jail);

/* Both disarm those repositories now. After the second, no other may wait. */
void aj_inspector_disarm_leased(AjInspector *inspector);
void aj_inspector_end_leases(AjInspector *inspector);

/* Notes a directory's entry if it is a watched file. */
void aj_inspector_note_name(const AjInspector *inspector, const char *directory, const char *name);

/* Watches the scripts and hooks that a nested checkout's settings name. */
void aj_inspector_note_checkout(AjInspector *inspector, const char *path);

/* Call this after the inventory's list of exempt paths has changed. */
void aj_inspector_read_exempt(AjInspector *inspector);

/* Whether the inventory says that this exact path needs no check. */
gboolean aj_inspector_is_exempt(const AjInspector *inspector, const char *path);

/* Whether a file or a link counts as the jail's. */
gboolean aj_inspector_blames(const AjInspector *inspector, const char *path,
                             const struct stat *status);

/* Whether a ctime lies in a run. */
gboolean aj_inspector_suspects(const AjInspector *inspector, const struct stat *status);

void aj_inspector_quarantine(AjInspector *inspector, const char *path);

/* With `all_new`, everything in the directory counts as the jail's, however old it is. */
void aj_inspector_check_git_directory(AjInspector *inspector, const char *path, gboolean all_new);

/* Quarantines each protected path that was missing at the start and exists now. */
void aj_inspector_check_absent(AjInspector *inspector);

/* Once the jail is gone: checks the absent paths and the indexes, and disarms rebases. */
void aj_inspector_finish(AjInspector *inspector);
