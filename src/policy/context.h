/* The user, project and environment for which a policy is read. */
#pragma once

#include <glib.h>

typedef struct {
    const char *home;                /* as $HOME spells it */
    const char *project;             /* a real path */
    const char *repository;          /* names what the project shares with its other worktrees */
    const char *directory;           /* the working directory, a real path */
    const char *config_home;         /* holds config.ini and profiles/ */
    const char *project_file;        /* NULL where there is none, or it is to be ignored */
    const char *answers_file;        /* may be NULL, and need not exist */
    const char *grants_file;         /* likewise */
    const char *common_answers_file; /* likewise, for all of the user's projects */
    char **environment;              /* the host's */
    guint uid;
    /* If set, the project's files (AjSource) as the user trusted them. No others are parsed. */
    GPtrArray *trusted_sources;
} AjContext;
