/*
 * What agentjail asks of agentjail-diff. A message comes with a file in memory that holds the
 * question, and that holds the answer when the reply comes. Both are a GVariant.
 */
#pragma once

#include <glib.h>

/* The old content and the new. */
#define AJ_DIFF_SIDES_TYPE "(ayay)"
/* The ids that refs have been moved to. */
#define AJ_DIFF_TIPS_TYPE "as"
/* New loose objects and pack indexes, as paths among the objects, and those ids. */
#define AJ_DIFF_NEWS_TYPE "(asas)"
/* Each commit's id, author, time, message and changed files, and whether there are more. */
#define AJ_DIFF_COMMITS_TYPE "(a(sayxayaay)b)"

enum {
    AJ_DIFF_MAX_BYTES = 256 * 1024 * 1024, /* of one side */
};

typedef enum {
    /* First these two, with a directory in place of the file, or with nothing. */
    AJ_DIFF_USERS_OBJECTS,
    AJ_DIFF_JAILS_OBJECTS,

    AJ_DIFF_HUNKS,  /* The answer, of type "ay", starts at the first "@@". */
    AJ_DIFF_BINARY, /* It starts at "GIT binary patch". */
    AJ_DIFF_COMMITS,
    AJ_DIFF_FLAW, /* The answer, of type "ay", is empty or tells the first. */

    AJ_DIFF_DONE,
    AJ_DIFF_FAILED, /* `text` says why */
} AjDiffKind;

typedef struct {
    guint32 kind;
    char text[252];
} AjDiffMessage;

/* What aj_fd_put_variant() has put there. Failure is told through errno. */
GVariant *aj_diff_get(int memory, const char *type);
