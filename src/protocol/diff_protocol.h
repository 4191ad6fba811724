/*
 * What agentjail asks of agentjail-diff, through protocol/request.h. The helper is started with two
 * directories of git objects: the user's and the jail's.
 */
#pragma once

/* The old content and the new. */
#define AJ_DIFF_SIDES_TYPE "(ayay)"
/* The ids that refs held before, and those that they have been moved to. */
#define AJ_DIFF_TIPS_TYPE "(asas)"
/* The hash length, the paths of new loose objects and pack indexes, and the moved refs' ids. */
#define AJ_DIFF_OBJECTS_TYPE "(uasas)"
/* Each commit's id, author, time, message and changed files, and whether there are more. */
#define AJ_DIFF_COMMITS_TYPE "(a(sayxayaay)b)"

enum {
    AJ_DIFF_MAX_BYTES = 256 * 1024 * 1024, /* of one side */
};

typedef enum {
    AJ_DIFF_HUNKS,    /* SIDES → "ay", a patch from its first "@@" */
    AJ_DIFF_BINARY,   /* SIDES → "ay", a patch from "GIT binary patch" */
    AJ_DIFF_COMMITS,  /* TIPS → COMMITS */
    AJ_DIFF_FLAW,     /* OBJECTS → "ay", which describes the first flaw or is empty */
    AJ_DIFF_BLOB,     /* an id, as "ay" → "may", its content unless it is missing or too large */
    AJ_DIFF_VERSIONS, /* the arguments of aj_differ_find_versions() → "ay", a flag for each */
} AjDiffKind;
